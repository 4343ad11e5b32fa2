#include "policyctl/audit_query.h"

#include "policyctl/answer.h"
#include "policyctl/audit_input.h"

#define FLUSH_SIZE (32 * KIB)

struct format {
    const char *name;
    void (*titles)(struct console *console);
    void (*row)(struct console *console, const struct audit_entry *entry);
    bool is_for_people; /* so an empty answer is a note rather than bare titles */
};

static const struct format formats[] = {
    {"table", query_table_titles, query_table_row, true},
    {"jsonl", NULL, query_json_row},
    {"csv", query_csv_titles, query_csv_row},
};

struct slice query_type_of(const struct audit_entry *entry)
{
    return entry->type ? slice_of(audit_type_name(entry->type)) : entry->action_type;
}

const char *query_decision_of(const struct audit_entry *entry)
{
    return entry->observed ? "observed" : audit_decision_name(entry->decision);
}

static const struct format *choose_format(const struct invocation *call, struct error *err)
{
    const char *asked[] = {
        invocation_text(call, "format"),
        invocation_has(call, "json") ? "jsonl" : NULL,
        invocation_has(call, "csv") ? "csv" : NULL,
    };
    const struct format *chosen = NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        for (size_t j = 0; j < COUNT_OF(asked); j++) {
            if (!slice_equal(slice_of(asked[j]), slice_of(formats[i].name)))
                continue;
            if (chosen && chosen != &formats[i]) {
                error_set(
                    err, ERROR_INVALID,
                    "the flags ask for both %s and %s; keep one of --format, --json and --csv",
                    chosen->name, formats[i].name);
                return NULL;
            }
            chosen = &formats[i];
        }
    }
    return chosen ? chosen : formats;
}

static bool write_rows(struct audit_input *input, const struct format *format, struct error *err)
{
    struct console *console = input->call->console;
    long long limit = answer_number(input->call->request, "limit"), rows = 0;
    const struct audit_entry *entry = audit_input_next(input);
    if (format->titles && (entry || !format->is_for_people))
        format->titles(console);
    if (!entry && format->is_for_people) {
        console_note(console, "No record matches");
        audit_input_note_unknown_names(input);
    }
    for (; entry; entry = audit_input_next(input)) {
        format->row(console, entry);
        bool due = console->width || buf_len(&console->out) >= FLUSH_SIZE;
        if (due && !audit_input_flush(input, err))
            return false;
        if (++rows == limit || input->output_closed)
            break;
    }
    return audit_input_flush(input, err);
}

static bool stream_query(struct invocation *call, struct error *err)
{
    struct audit_input input = {0};
    const struct format *format = choose_format(call, err);
    bool ok = format && audit_input_prepare(&input, call, err) && audit_input_open(&input, err) &&
              write_rows(&input, format, err);
    audit_input_close(&input);
    return ok;
}

const struct command audit_query_commands[] = {
    {
        .words = "audit query",
        .summary = "Search the audit records",
        .details = "Prints the records that pass every filter, oldest first. Subfolders are read "
                   "too, so DIR may hold the files of many nodes. A damaged line is reported and "
                   "passed over, and the exit status is then 1.",
        .example = "audit query --decision deny --host '**.example.com' --since 2h",
        .parameters =
            PARAMETERS(AUDIT_DIR_ARGUMENT, AUDIT_FILTER_FLAGS, AUDIT_TYPE_FLAG,
                       {"limit", "N", "limit", "Stop after the first N records", PARAMETER_NUMBER},
                       {"format", "FORMAT", NULL, "table, jsonl (as --json) or csv",
                        .choices = "table|jsonl|csv"},
                       {"csv", NULL, NULL, "The same as --format csv", PARAMETER_SWITCH}),
        .stream = stream_query,
    },
    {0},
};
