#include "policyctl/rule_view.h"

enum {
    BRIEF_RESOURCES = 3,
    /* The terminal columns that leave room for the resources beside these. */
    WIDTH_FOR_IDS = 110,
    WIDTH_FOR_ALL = 140,
};

static void append_qualifier(struct buf *out, const char *lead, const json_t *value)
{
    if (json_array_size(value) == 0)
        return;
    buf_append_string(out, lead);
    answer_append(out, value);
}

/* Each is the last part of an action, such as net:connect:tcp. An HTTP rule has none. */
static void append_protocols(struct buf *out, const json_t *rule)
{
    const struct slice lead = SLICE("net:connect:");
    const json_t *actions = json_object_get(rule, "actions");
    for (size_t i = 0; i < json_array_size(actions); i++) {
        struct slice action = json_slice(json_array_get(actions, i));
        if (slice_starts_with(action, lead))
            buf_printf(out, "%s%s", buf_len(out) ? "," : "", action.ptr + lead.len);
    }
}

static void append_unusual_protocols(struct buf *out, const json_t *rule)
{
    AUTO_BUF struct buf protocols = {0};
    append_protocols(&protocols, rule);
    const char *usual = answer_equals(rule, "decision", "allow") ? "tcp" : "tcp,udp";
    if (buf_len(&protocols) && !answer_count(rule, "methods") &&
        strcmp(buf_string(&protocols), usual) != 0)
        buf_printf(out, " over %s", buf_string(&protocols));
}

/* Such as "api.test DELETE /repos/a". If `brief`, a long list of resources is mostly counted. */
static void append_covered(struct buf *out, const json_t *rule, bool brief)
{
    const json_t *resources = json_object_get(rule, "resources");
    size_t count = json_array_size(resources);
    size_t shown = brief && count > BRIEF_RESOURCES ? BRIEF_RESOURCES - 1 : count;
    for (size_t i = 0; i < shown; i++) {
        buf_append_string(out, i ? "," : "");
        answer_append(out, json_array_get(resources, i));
    }
    count = max_size(count, (size_t)answer_number(rule, "resource_count"));
    if (shown < count)
        buf_printf(out, " +%zu more", count - shown);
    append_qualifier(out, " ", json_object_get(rule, "methods"));
    append_qualifier(out, " ", json_object_get(rule, "paths"));
    append_qualifier(out, " ?", json_object_get(rule, "query"));
    append_qualifier(out, " except ", json_object_get(rule, "except"));
    append_unusual_protocols(out, rule);
    append_qualifier(out, " for profile ", json_object_get(rule, "profiles"));
    if (answer_is(rule, "approval"))
        buf_append_string(out, " [needs approval]");
    if (answer_is(rule, "private"))
        buf_append_string(out, " [private]");
    if (*answer_text(rule, "expires"))
        buf_printf(out, " until %.19sZ", answer_text(rule, "expires"));
    if (answer_equals(rule, "status", "inactive"))
        buf_append_string(out, " [inactive]");
}

static enum style decision_style(const json_t *rule)
{
    return answer_equals(rule, "decision", "allow") ? STYLE_GOOD : STYLE_BAD;
}

static void add_covered(struct grid *grid, const json_t *rule, bool brief)
{
    AUTO_BUF struct buf covered = {0};
    append_covered(&covered, rule, brief);
    grid_add(grid, STYLE_PLAIN, buf_string(&covered));
}

void rule_view_table(struct console *console, const json_t *rules)
{
    bool ids = !console->width || console->width >= WIDTH_FOR_IDS;
    struct grid grid =
        grid_with_titles(ids ? "ID,SCOPE,DECISION,RESOURCES" : "SCOPE,DECISION,RESOURCES");
    grid.wrap = true;
    grid.kept = GRID_COLUMN(0);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        if (ids)
            answer_add_cell(&grid, rule, "id");
        answer_add_cell(&grid, rule, "scope");
        grid_add(&grid, decision_style(rule), answer_text(rule, "decision"));
        add_covered(&grid, rule, console->width);
    }
    grid_finish(&grid, console);
    if (!ids)
        console_hint(console, "With ids and every resource", "ls --wide");
}

void rule_view_wide(struct console *console, const json_t *rules)
{
    if (console->width && console->width < WIDTH_FOR_ALL) {
        for (size_t i = 0; i < json_array_size(rules); i++) {
            if (i)
                console_blank_line(console);
            rule_view_details(console, json_array_get(rules, i));
        }
        return;
    }
    struct grid grid = grid_with_titles("ID,SCOPE,DECISION,TYPE,ORIGIN,POLICY,VIA,RESOURCES");
    grid.wrap = true;
    grid.kept = GRID_COLUMN(0);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        answer_add_cell(&grid, rule, "id");
        answer_add_cell(&grid, rule, "scope");
        grid_add(&grid, decision_style(rule), answer_text(rule, "decision"));
        answer_add_cell(&grid, rule, "resource_type");
        answer_add_cell(&grid, rule, "origin");
        answer_add_cell(&grid, rule, "policy_id");
        answer_add_cell(&grid, json_object_get(rule, "provenance"), "created_via");
        add_covered(&grid, rule, false);
    }
    grid_finish(&grid, console);
}

void rule_view_details(struct console *console, const json_t *rule)
{
    static const char *const fields[][2] = {
        {"Decision", "decision"},   {"Scope", "scope"},
        {"Resources", "resources"}, {"Methods", "methods"},
        {"Paths", "paths"},         {"Query", "query"},
        {"Except", "except"},       {"Private", "private"},
        {"Origin", "origin"},       {"Policy", "policy_id"},
        {"Status", "status"},       {"Reason", "reason"},
        {"Profiles", "profiles"},   {"Needs approval", "approval"},
    };
    AUTO_BUF struct buf protocols = {0};
    append_protocols(&protocols, rule);
    struct grid grid = {.columns = 2, .wrap = true};
    answer_add_field(&grid, "ID", rule, "id");
    if (!answer_equals(rule, "name", answer_text(rule, "id")))
        answer_add_field(&grid, "Name", rule, "name");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        answer_add_field(&grid, fields[i][0], rule, fields[i][1]);
    answer_add_field(&grid, "Expires", rule, "expires");
    grid_add_field(&grid, "Protocols", buf_string(&protocols));
    answer_add_field(&grid, "Created via", json_object_get(rule, "provenance"), "created_via");
    grid_finish(&grid, console);
}

static void write_line(struct console *console, const char *lead, const json_t *rule)
{
    AUTO_BUF struct buf covered = {0};
    append_covered(&covered, rule, console->width);
    console_line(console, STYLE_PLAIN, "%s %s %s (%s, rule %s)", lead,
                 answer_text(rule, "decision"), buf_string(&covered), answer_text(rule, "scope"),
                 answer_text(rule, "id"));
}

void rule_view_lines(struct console *console, const char *lead, const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++)
        write_line(console, lead, json_array_get(rules, i));
}

void rule_view_added(struct console *console, const json_t *rules, bool are_new, bool daemon_runs)
{
    const char *in_force = are_new ? "In force:" : "Already in force:";
    const char *stored = are_new ? "Stored:" : "Already stored:";
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        bool acts = daemon_runs && !answer_equals(rule, "status", "inactive");
        write_line(console, acts ? in_force : stored, rule);
    }
}
