#include "common/clock.h"
#include "policyctl/answer.h"
#include "policyctl/batch.h"
#include "policyctl/follow.h"
#include "policyctl/governance_view.h"
#include "policyctl/rule_view.h"

enum {
    WIDTH_FOR_WHOLE_LOG = 100, /* in a narrower terminal the hosts would be cut */
};

static bool prepare_http(struct invocation *call, struct error *err)
{
    return json_object_get(call->request, "method") ||
           json_object_set_new(call->request, "method", json_string("GET")) == 0 ||
           FAIL(err, ERROR_INTERNAL, "no memory for the request");
}

static void write_field(struct console *console, const char *label, const char *text)
{
    if (*text)
        console_line(console, STYLE_PLAIN, "%s: %s", label, text);
}

static void render_credentials(struct console *console, const json_t *credentials)
{
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        const json_t *each = json_array_get(credentials, i);
        const char *name = answer_text(each, "name"), *condition = answer_text(each, "condition");
        if (answer_is(each, "added"))
            console_line(console, STYLE_PLAIN, "Secret: %s is added%s%s", name,
                         *condition ? " " : "", condition);
        else
            console_line(console, STYLE_PLAIN, "Secret: %s is not added: %s", name,
                         answer_text(each, "reason"));
    }
}

static void render_check(const struct invocation *call, const json_t *answer)
{
    struct console *console = call->console;
    bool allowed = answer_is(answer, "allowed");
    const char *method = answer_text(answer, "method");
    bool governed = governance_view(console, answer);
    console_line(console, allowed ? STYLE_GOOD : STYLE_BAD, "%s: %s",
                 allowed ? "Allowed" : "Denied", answer_text(answer, "target"));
    if (*method)
        console_line(console, STYLE_PLAIN, "Request: %s %s", method, answer_text(answer, "path"));
    if (!governed)
        write_field(console, "Governance", "Local policy only");
    write_field(console, "Context", answer_text(answer, "context"));
    write_field(console, "Reason", answer_text(answer, "reason"));
    write_field(console, "Rule", answer_text(answer, "rule"));
    write_field(console, "Address", answer_text(answer, "address"));
    if (allowed) {
        write_field(console, "Inspected", answer_is(answer, "inspected") ? "yes" : "no");
        write_field(console, "Route", answer_text(answer, "route"));
        if (!answer_is(answer, "address_checked"))
            write_field(console, "Address", "not checked (give one with --address)");
    }
    render_credentials(console, json_object_get(answer, "credentials"));
    rule_view_lines(console, "Matches:", json_object_get(answer, "matches"));
    struct slice mend = slice_of(answer_text(answer, "mend"));
    if (slice_starts_with(mend, SLICE("policyctl ")))
        console_hint(console, "To change that", "%s", mend.ptr + strlen("policyctl "));
}

static void add_log_rows(struct grid *grid, const json_t *answer, const char *key, enum style style,
                         bool whole)
{
    const json_t *rows = json_object_get(answer, key);
    int64_t now = clock_wall();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        answer_add_cell(grid, row, "sandbox_id");
        grid_add(grid, style, key);
        answer_add_cell(grid, row, "host");
        if (whole) {
            answer_add_cell(grid, row, "proxy_type");
            answer_add_cell(grid, row, "rule");
        }
        answer_add_cell(grid, row, "reason");
        answer_add_age(grid, row, "last_seen", now);
        answer_add_cell(grid, row, "count");
    }
}

static void render_log(const struct invocation *call, const json_t *answer)
{
    if (answer_count(answer, "blocked") + answer_count(answer, "allowed") == 0) {
        console_line(call->console, STYLE_PLAIN, "No traffic yet");
        console_hint(call->console, "For temporary sandboxes of runs that have ended",
                     "audit query");
        return;
    }
    bool whole = !call->console->width || call->console->width >= WIDTH_FOR_WHOLE_LOG;
    struct grid grid =
        grid_with_titles(whole ? "SANDBOX,TYPE,HOST,PROXY,RULE,REASON,LAST SEEN,COUNT"
                               : "SANDBOX,TYPE,HOST,REASON,LAST SEEN,COUNT");
    grid.kept = GRID_COLUMN(2);
    add_log_rows(&grid, answer, "blocked", STYLE_BAD, whole);
    add_log_rows(&grid, answer, "allowed", STYLE_GOOD, whole);
    grid_finish(&grid, call->console);
    long long dropped = answer_number(answer, "dropped");
    if (dropped)
        console_note(call->console, "Note: %lld older row%s went past limits.log_rows", dropped,
                     plural(dropped));
}

/* clang-format off */
#define VERBOSE_PARAMETER {"verbose", NULL, "verbose", "List every rule that matched", PARAMETER_SWITCH}
/* clang-format on */

const struct command check_commands[] = {
    {
        .words = "check network",
        .summary = "Say whether a connection would be allowed, and why",
        .details = "Nothing is sent or resolved. Exits 0 if it is allowed and 1 if it is denied.",
        .example = "check network api.github.com:443 --sandbox web",
        .parameters = PARAMETERS(
            {NULL, "TARGET", "target", "A host (on port 443), HOST:PORT, an address or a URL",
             PARAMETER_BYTES, .required = true},
            {"sandbox", "NAME", "sandbox", "Ask as this sandbox"},
            {"protocol", "PROTOCOL", "protocol", "tcp (the default) or udp", .offers = "tcp|udp"},
            {"address", "IP", "address", "What the name would resolve to"}, VERBOSE_PARAMETER),
        .operation = "check",
        .render = render_check,
        .verdict_key = "allowed",
    },
    {
        .words = "check http",
        .summary = "Say whether a request would be allowed, and why",
        .details = "Nothing is sent or resolved. Exits 0 if it is allowed and 1 if it is denied.",
        .example = "check http https://api.github.com/repos/a/b --method DELETE",
        .parameters = PARAMETERS(
            {NULL, "URL", "target", "With its path and query", PARAMETER_BYTES, .required = true},
            {"method", "METHOD", "method", "The request's method (default: GET)",
             .offers = USUAL_METHODS},
            {"sandbox", "NAME", "sandbox", "Ask as this sandbox"},
            {"address", "IP", "address", "What the name would resolve to"}, VERBOSE_PARAMETER),
        .prepare = prepare_http,
        .operation = "check",
        .render = render_check,
        .verdict_key = "allowed",
    },
    {
        .words = "check",
        .summary = "With --batch, answer many questions, one JSON line each",
        .details = "A question is {\"target\": ...}, with any of \"sandbox\", \"protocol\", "
                   "\"address\" and \"method\", which makes it an HTTP check. Answers come in "
                   "order, each as soon as its line is read. Exits 0 whatever they say.",
        .example = "check --batch questions.jsonl",
        .parameters = PARAMETERS({"batch", "FILE", NULL, "The questions; - for standard input"}),
        .stream = batch_run,
    },
    {
        .words = "log",
        .summary = "Show what was blocked and allowed, by sandbox and host",
        .example = "log web --limit 20",
        .parameters = PARAMETERS(
            {NULL, "SANDBOX", "sandbox", "Only this sandbox's traffic"},
            {"limit", "N", "limit", "Only the latest N rows", PARAMETER_NUMBER},
            {"follow", NULL, NULL, "Show each new decision as it is made, until interrupted",
             PARAMETER_SWITCH}),
        .operation = "log",
        .render = render_log,
        .stream = follow_run,
        .stream_flag = "follow",
    },
    {0},
};
