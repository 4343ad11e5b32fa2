/* When a writer prunes, and how it records that. prune.c chooses and removes the files. */
#include <stdlib.h>
#include <unistd.h>

#include "audit/management.h"
#include "audit/prune.h"
#include "audit/space.h"
#include "audit/writer_state.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"

/* Enough for a prune's record, its seal and the head, in whole blocks. */
#define PRUNE_ROOM (32 * KIB)

static bool is_disk_full(const struct audit_writer *writer)
{
    struct audit_space space;
    return audit_space_read(writer->folder, 0, &space) && space.free < PRUNE_ROOM;
}

static bool record_prune(struct audit_writer *writer, const struct prune_plan *plan,
                         struct audit_action action, struct error *err)
{
    json_auto_t *summary = prune_describe(plan);
    struct seal_marks marks = {.pruned = plan->through,
                               .missing = writer->chain.marks.missing + plan->missing};
    action.time = clock_wall();
    action.operation = "audit.prune";
    action.details = summary;
    return audit_record_action(writer, &action, err) && writer_seal_now(writer, &marks, err);
}

/* No file goes before the record is durable and a seal permits it, unless only their going makes
 * room for those two. A crash in between then leaves files that verifying finds missing. */
static bool carry_out(struct audit_writer *writer, const struct prune_plan *plan,
                      struct audit_action action, struct error *err)
{
    if (!is_disk_full(writer))
        return record_prune(writer, plan, action, err) && prune_remove(plan, writer->folder, err);
    if (plan->bytes < PRUNE_ROOM)
        return FAIL(err, ERROR_CONFLICT,
                    "the disk of %s is full, and these files would not make room to record that "
                    "they went; prune %d KiB or more",
                    writer->folder, (int)(PRUNE_ROOM / KIB));
    bool removed = prune_remove(plan, writer->folder, err);
    if (!record_prune(writer, plan, action, err))
        return FAIL_PREFIX(err, "files were removed from a full disk, but no seal says so yet");
    return removed;
}

json_t *audit_writer_prune(struct audit_writer *writer, const struct prune_request *request,
                           const struct audit_action *action, struct error *err)
{
    struct prune_plan plan = {0};
    pthread_mutex_lock(&writer->upkeep);
    bool ok = writer_check_main_line(writer, err) &&
              prune_plan(&plan, writer->folder, &writer->chain, request, err) &&
              (!action || !plan.count || carry_out(writer, &plan, *action, err));
    pthread_mutex_unlock(&writer->upkeep);
    json_t *summary = ok ? prune_describe(&plan) : NULL;
    free(plan.list.seals);
    return summary;
}

static bool prune_by_limits(struct audit_writer *writer, const struct audit_limits *limits,
                            struct retention *state, struct error *err)
{
    int64_t now = clock_wall();
    bool too_large = limits->max_bytes && state->bytes > limits->max_bytes;
    /* With a tenth to spare, or every rotation would bring a prune and its file. */
    struct prune_request request = {
        .before = limits->retention ? now - limits->retention : 0,
        .max_bytes = too_large ? limits->max_bytes - limits->max_bytes / 10 : UINT64_MAX,
    };
    struct prune_plan plan;
    bool ok = prune_plan(&plan, writer->folder, &writer->chain, &request, err);
    AUTO_FREE struct seal *seals = plan.list.seals;
    if (!ok)
        return false;
    state->bytes = plan.kept_bytes;
    state->oldest = plan.oldest_kept ? plan.oldest_kept : now;
    /* An idle daemon does not go on replacing one prune's record with the next. */
    if (!plan.count || (plan.count == 1 && seals[0].self.number == state->last_prune))
        return true;
    struct audit_action action = {
        .subject = too_large ? "audit.max_bytes" : "audit.retention",
        .caller = getuid(),
        .policy_revision = writer->policy_revision,
    };
    ok = carry_out(writer, &plan, action, err);
    state->last_prune = writer->chain.head.number;
    return ok;
}

/* The folder is read only when what is known of it says that something is due. */
void writer_apply_retention(struct audit_writer *writer, bool stuck)
{
    struct audit_limits limits = writer->limits;
    struct retention *state = &writer->retention;
    struct error err;
    bool due = (limits.max_bytes && (!state->oldest || state->bytes > limits.max_bytes)) ||
               (limits.retention && clock_wall() - state->oldest > limits.retention);
    if (!due || writer->chain.branch || clock_monotonic() < state->next_try)
        return;
    pthread_mutex_unlock(&writer->lock);
    /* While no file can be sealed, a prune helps only if it is room that they lack. */
    if ((!stuck || is_disk_full(writer)) && !prune_by_limits(writer, &limits, state, &err)) {
        log_error("old audit files were not pruned: %s", err.message);
        state->next_try = clock_monotonic() + MINUTE;
    }
    pthread_mutex_lock(&writer->lock);
}
