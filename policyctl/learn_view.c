#include "policyctl/learn_view.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "policyctl/answer.h"
#include "policyctl/policy_text.h"

enum {
    MOST_ROWS = 200,
    SHOWN_PATH = 120,
};

/* "GET api.example.com:443/path", "example.com:22" or "DNS example.com". */
static char *subject_of(const json_t *row)
{
    const char *lead = answer_equals(row, "type", "dns") ? "DNS" : answer_text(row, "method");
    const char *path = answer_text(row, "path");
    return xformat("%s%s%s%.*s%s", lead, *lead ? " " : "", answer_text(row, "target"), SHOWN_PATH,
                   path, strlen(path) > SHOWN_PATH ? "..." : "");
}

static void add_change_cells(struct grid *grid, const json_t *row)
{
    const char *rule = answer_text(row, "rule");
    const char *previous = answer_text(row, "previous_rule");
    AUTO_FREE char *change = xformat("%s -> %s", answer_text(row, "from"), answer_text(row, "to"));
    AUTO_FREE char *cause = *rule       ? xstrdup(rule)
                            : *previous ? xformat("no longer %s", previous)
                                        : xstrdup(answer_text(row, "reason"));
    grid_add(grid, answer_equals(row, "to", "allowed") ? STYLE_GOOD : STYLE_BAD, change);
    AUTO_FREE char *line = xformat("line %lld of the file", answer_number(row, "line"));
    grid_add(grid, STYLE_PLAIN, answer_number(row, "line") ? line : cause);
}

static void write_section(struct console *console, const char *heading, const json_t *rows,
                          bool are_changes)
{
    size_t count = json_array_size(rows);
    if (!count)
        return;
    console_blank_line(console);
    console_line(console, STYLE_BOLD, "%s", heading);
    struct grid grid = grid_with_titles(are_changes ? "SANDBOX,WHAT,CHANGE,RULE,COUNT,LAST SEEN"
                                                    : "SANDBOX,WHAT,REASON,COUNT,LAST SEEN");
    grid.wrap = true;
    for (size_t i = 0; i < min_size(count, MOST_ROWS); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *sandbox = answer_text(row, "sandbox");
        AUTO_FREE char *subject = subject_of(row);
        grid_add(&grid, STYLE_PLAIN, *sandbox ? sandbox : "(gone)");
        grid_add(&grid, STYLE_PLAIN, subject);
        if (are_changes)
            add_change_cells(&grid, row);
        else
            answer_add_cell(&grid, row, "reason");
        answer_add_cell(&grid, row, "count");
        answer_add_age(&grid, row, "last_seen", clock_wall());
    }
    grid_finish(&grid, console);
    if (count > MOST_ROWS)
        console_line(console, STYLE_DIM, "and %zu more, which --json lists", count - MOST_ROWS);
}

static long long total_of(const json_t *rows)
{
    long long total = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        total += answer_number(json_array_get(rows, i), "count");
    return total;
}

void learn_view_diff(const struct invocation *call, const json_t *answer)
{
    const json_t *changes = json_object_get(answer, "changes");
    const json_t *unknown = json_object_get(answer, "unknown");
    long long replayed = answer_number(answer, "replayed");
    console_line(call->console, STYLE_PLAIN,
                 "Policy %s would change %lld of %lld recorded decision%s; %lld cannot be told",
                 answer_text(answer, "name"), total_of(changes), replayed, plural(replayed),
                 total_of(unknown));
    if (!answer_is(answer, "passed"))
        console_line(call->console, STYLE_BAD,
                     "Its tests fail, so apply would refuse it; `policyctl test` shows which");
    write_section(call->console, "The file would change:", changes, true);
    write_section(call->console, "Cannot tell:", unknown, false);
    write_section(call->console, "Already changed since the record, not by this file:",
                  json_object_get(answer, "changed_since"), true);
}

static void write_other_allows(struct buf *out, const json_t *answer)
{
    const json_t *allows = json_object_get(answer, "other_allows");
    long long more =
        answer_number(answer, "other_allow_count") - (long long)json_array_size(allows);
    if (json_array_size(allows))
        policy_text_comment(out, "",
                            "This file alone does not confine it. These allows stay in "
                            "force, and whatever they cover still passes:");
    for (size_t i = 0; i < json_array_size(allows); i++) {
        const json_t *allow = json_array_get(allows, i);
        AUTO_BUF struct buf resources = {0};
        answer_append(&resources, json_object_get(allow, "resources"));
        long long rest =
            answer_number(allow, "resource_count") - (long long)answer_count(allow, "resources");
        if (rest)
            buf_printf(&resources, " and %lld more", rest);
        policy_text_comment(out, "", "  %s%s: %s", answer_text(allow, "rule"),
                            answer_is(allow, "preset") ? " (the preset)" : "",
                            buf_string(&resources));
    }
    if (more)
        policy_text_comment(out, "", "  and %lld more, which `policyctl ls` lists", more);
}

static void write_preface(struct buf *out, const json_t *answer)
{
    const char *sandbox = answer_text(answer, "sandbox");
    const json_t *notes = json_object_get(answer, "notes");
    policy_text_comment(out, "",
                        "Drafted from the records of sandbox %s. Read it before you apply "
                        "it: the guest chose what is here.",
                        sandbox);
    for (size_t i = 0; i < json_array_size(notes); i++)
        policy_text_comment(out, "", "Note: %s", json_string_value(json_array_get(notes, i)));
    if (!answer_is(answer, "exists"))
        policy_text_comment(out, "", "The sandbox no longer exists. Add it before you apply this.");
    if (answer_is(answer, "governed"))
        policy_text_comment(out, "",
                            "An organisation policy is in force, so these allows would "
                            "be inactive.");
    else if (answer_is(answer, "observing"))
        policy_text_comment(out, "",
                            "It is in observe mode. To end that: policyctl sandbox set %s "
                            "--mode enforce",
                            sandbox);
    write_other_allows(out, answer);
}

static void write_entry(struct buf *out, const json_t *entry)
{
    json_t *rule = json_object_get(entry, "rule");
    long long count = answer_number(entry, "count");
    policy_text_comment(out, "  ", "%s%lld %s%s, last on %.10s",
                        answer_is(entry, "only_denied") ? "ONLY EVER DENIED: " : "", count,
                        json_object_get(rule, "methods") ? "request" : "connection", plural(count),
                        answer_text(entry, "last_seen"));
    policy_text_append_rule(out, rule);
}

static void write_left_out(struct buf *out, const json_t *rows)
{
    size_t count = json_array_size(rows);
    if (count)
        policy_text_comment(out, "", "Left out:");
    for (size_t i = 0; i < min_size(count, MOST_ROWS); i++) {
        const json_t *row = json_array_get(rows, i);
        AUTO_FREE char *subject = subject_of(row);
        policy_text_comment(out, "", "  %s (%lld): %s", subject, answer_number(row, "count"),
                            answer_text(row, "reason"));
    }
    if (count > MOST_ROWS)
        policy_text_comment(out, "", "  and %zu more, which --json lists", count - MOST_ROWS);
}

void learn_view_draft(const struct invocation *call, const json_t *answer)
{
    struct buf *out = &call->console->out;
    const json_t *entries = json_object_get(answer, "entries");
    write_preface(out, answer);
    policy_text_append_head(out, json_object_get(answer, "name"), json_array_size(entries));
    for (size_t i = 0; i < json_array_size(entries); i++)
        write_entry(out, json_array_get(entries, i));
    write_left_out(out, json_object_get(answer, "left_out"));
}
