#include "common/clock.h"
#include "policyctl/command.h"
#include "policyctl/rule_view.h"

static void add_request_cell(struct grid *grid, const json_t *entry)
{
    AUTO_BUF struct buf request = {0};
    answer_append(&request, json_object_get(entry, "methods"));
    if (buf_len(&request))
        buf_printf(&request, " %s", answer_text(entry, "path"));
    grid_add(grid, STYLE_PLAIN, buf_len(&request) ? buf_string(&request) : "-");
}

static void render_table(struct console *console, const json_t *entries)
{
    static const char *const keys[] = {"id", "sandbox", "type", "target"};
    struct grid grid = grid_with_titles("ID,SANDBOX,TYPE,TARGET,REQUEST,ASKED");
    grid.wrap = true;
    grid.kept = GRID_COLUMN(0);
    for (size_t row = 0; row < json_array_size(entries); row++) {
        const json_t *entry = json_array_get(entries, row);
        for (size_t column = 0; column < COUNT_OF(keys); column++)
            answer_add_cell(&grid, entry, keys[column]);
        add_request_cell(&grid, entry);
        answer_add_age(&grid, entry, "created_at", clock_wall());
    }
    grid_finish(&grid, console);
}

static void render_list(const struct invocation *call, const json_t *answer)
{
    long long dropped = answer_number(answer, "dropped");
    if (answer_count(answer, "approvals"))
        render_table(call->console, json_object_get(answer, "approvals"));
    else
        console_line(call->console, STYLE_PLAIN, "No pending approvals");
    if (dropped)
        console_line(call->console, STYLE_PLAIN,
                     "%lld older approval%s gave way to limits.pending_approvals", dropped,
                     plural(dropped));
    if (answer_count(answer, "approvals"))
        console_hint(call->console, "Answer one", "approval respond ID --option allow");
}

static void render_inspect(const struct invocation *call, const json_t *answer)
{
    static const char *const fields[][2] = {
        {"ID", "id"},           {"Sandbox", "sandbox"},
        {"Type", "type"},       {"Target", "target"},
        {"Methods", "methods"}, {"Path", "path"},
        {"Kind", "deny_kind"},  {"Asked", "created_at"},
        {"Options", "options"}, {"Obstacle", "obstacle"},
    };
    const json_t *grant = json_object_get(answer, "grant");
    struct grid grid = {.columns = 2, .wrap = true};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        answer_add_field(&grid, fields[i][0], answer, fields[i][1]);
    answer_add_field(&grid, "Would allow", grant, "resources");
    answer_add_field(&grid, "Only on path", grant, "paths");
    grid_finish(&grid, call->console);
    console_hint(call->console, "Answer it", "approval respond %s --option %s",
                 answer_text(answer, "id"), grant ? "allow" : "dismiss");
}

static void render_respond(const struct invocation *call, const json_t *answer)
{
    const json_t *entry = json_object_get(answer, "approval");
    console_line(call->console, STYLE_PLAIN, "%s %s for sandbox %s",
                 answer_equals(answer, "option", "allow") ? "Approved" : "Dismissed",
                 answer_text(entry, "target"), answer_text(entry, "sandbox"));
    rule_view_added(call->console, json_object_get(answer, "rules"), true, !call->idle_home);
}

/* clang-format off */
#define ID_PARAMETER \
    {NULL, "ID", "id", "As 'approval ls' or the refusal shows it", .required = true}
/* clang-format on */

const struct command approval_commands[] = {
    {
        .words = "approval ls",
        .summary = "List the refusals that wait for an answer",
        .example = "approval ls web",
        .parameters = PARAMETERS({NULL, "SANDBOX", "sandbox", "Only this sandbox's"}),
        .operation = "approvals.list",
        .render = render_list,
    },
    {
        .words = "approval inspect",
        .summary = "Show one of them, and what allowing it would allow",
        .example = "approval inspect 3f9c2e7a",
        .parameters = PARAMETERS(ID_PARAMETER),
        .operation = "approvals.inspect",
        .render = render_inspect,
    },
    {
        .words = "approval respond",
        .summary = "Allow exactly what was refused, or dismiss it",
        .example = "approval respond 3f9c2e7a --option allow --ttl 1h",
        .parameters = PARAMETERS(
            ID_PARAMETER,
            {"option", "OPTION", "option", "allow or dismiss", .required = true,
             .offers = "allow|dismiss"},
            {"ttl", "DURATION", "ttl", "With allow: remove the rule after this long, as in 10m"}),
        .operation = "approvals.respond",
        .render = render_respond,
    },
    {0},
};
