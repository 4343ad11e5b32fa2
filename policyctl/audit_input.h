/* What the commands that read the audit trail share: their flags, progress and damage reports.
 *
 *     struct audit_input input = {0};
 *     bool ok = audit_input_prepare(&input, call, err) && audit_input_open(&input, err);
 *     for (const struct audit_entry *entry; ok && (entry = audit_input_next(&input));)
 *         ...
 *     audit_input_close(&input);
 */
#pragma once

#include "audit/reader.h"
#include "common/owner.h"
#include "policyctl/command.h"

/* Rows for PARAMETERS(). A command takes those that suit it. Each has a key in the request, so an
 * argument of the command's own with the key "sandbox" or "dir" serves as well: a command
 * whose argument is something else takes the folder as `--audit DIR`. */
/* clang-format off */
#define AUDIT_DIR_ARGUMENT \
    {NULL, "DIR", "dir", "A folder of audit files, or one file (default: the home's)"}
#define AUDIT_SANDBOX_FLAG {"sandbox", "NAME", "sandbox", "Only this sandbox"}
#define AUDIT_HOST_FLAG \
    {"host", "RESOURCE", "hosts", "Only destinations that match, as in a rule", PARAMETER_REPEATED}
#define AUDIT_TIME_FLAGS \
    {"since", "TIME", "since", "From a date, a time (UTC unless it has a zone), or 2h ago"}, \
    {"until", "TIME", "until", "Before such a time, or to the end of a date"}
#define AUDIT_DECISION_FLAG \
    {"decision", "DECISION", "decisions", \
     "allow, deny, approval-required, approval-allow or observed", PARAMETER_REPEATED, \
     .offers = "allow|deny|approval-required|approval-allow|observed"}
#define AUDIT_FILTER_FLAGS \
    AUDIT_SANDBOX_FLAG, AUDIT_HOST_FLAG, AUDIT_DECISION_FLAG, \
    {"node", "HOSTNAME", "node", "Only what this machine recorded"}, \
    {"secret", "NAME", "secret", "Only requests that met this secret"}, \
    AUDIT_TIME_FLAGS
#define AUDIT_TYPE_FLAG \
    {"type", "TYPE", "types", "connection, request, connection-result, request-result, dns, " \
     "change, sync, session or seal", PARAMETER_REPEATED, \
     .offers = "connection|request|connection-result|request-result|dns|change|sync|session|seal"}
/* clang-format on */

struct audit_input {
    struct audit_filter filter; /* a command may change it between preparing and opening */

    char *path;       /* what is read */
    uint64_t damaged; /* lines and files that were passed over */

    char *home; /* NULL if a folder was named */
    struct own_identity identity;
    struct invocation *call;
    struct resource *hosts;
    struct audit_reader *reader;
    bool progress_shown;
    bool output_closed; /* whoever read standard output has gone */
};

/* Fills the zeroed input from the flags. */
MUST_CHECK bool audit_input_prepare(struct audit_input *input, struct invocation *call,
                                    struct error *err);

/* A home with no audit files reads as empty, with a note. A named folder with none is an error.
 * From here until the input is closed, root acts as the home's owner. */
MUST_CHECK bool audit_input_open(struct audit_input *input, struct error *err);

/* Valid until the next call, and NULL at the end. */
const struct audit_entry *audit_input_next(struct audit_input *input);

/* Another reader of the same records, which reports no damage. NULL if they came by a pipe. */
struct audit_reader *audit_input_reread(const struct audit_input *input,
                                        const struct audit_filter *filter);

/* For when nothing matched: notes each name in the filter that no record has, and the nearest. */
void audit_input_note_unknown_names(struct audit_input *input);

/* console_flush, for a command that writes as it reads. A closed pipe is no error: it sets
 * `output_closed`, and the command should stop. */
MUST_CHECK bool audit_input_flush(struct audit_input *input, struct error *err);

/* After damage it notes the total and makes the exit status 1. Safe at any stage. */
void audit_input_close(struct audit_input *input);
