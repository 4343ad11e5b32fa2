/* What a writer does besides appending: recovery, pruning, forks and joins. */
#include <dirent.h>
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

static int is_unfinished(const struct dirent *entry)
{
    return audit_file_is_unfinished(entry->d_name);
}

/* One that is sealed has its place in the chain already. Within a session the sequence decides,
 * since the clock may have gone back. */
static bool comes_before(const struct audit_file *a, const struct audit_file *b)
{
    if (a->sealed || b->sealed)
        return a->sealed && (!b->sealed || a->seal.self.number < b->seal.self.number);
    return strcmp(a->session_id, b->session_id) == 0 && a->sequence < b->sequence;
}

static void queue_leftovers(struct audit_writer *writer, struct audit_file **files, size_t count)
{
    for (size_t left = count; left; left--) {
        size_t first = count;
        for (size_t i = 0; i < count; i++) {
            if (files[i] && (first == count || comes_before(files[i], files[first])))
                first = i;
        }
        struct audit_file *file = files[first];
        files[first] = NULL;
        bool shared = file->sequence == AUDIT_SHARED_SEQUENCE;
        if (left == 1 && shared && !file->sealed && writer->mode == AUDIT_MODE_COMMAND) {
            writer->current = file;
            memcpy(writer->session_id, file->session_id, UUID_SIZE);
        } else {
            list_append(&writer->retired, &file->link);
            writer->retired_count++;
            writer->files_recovered += !shared;
        }
    }
}

bool writer_recover(struct audit_writer *writer, struct error *err)
{
    struct dirent **entries;
    int found = scandir(writer->folder, &entries, is_unfinished, alphasort);
    if (found < 0)
        return FAIL_ERRNO(err, "cannot read the audit folder %s", writer->folder);
    AUTO_FREE struct audit_file **files = xcalloc((size_t)found + 1, sizeof(struct audit_file *));
    size_t count = 0;
    bool ok = true;
    for (int i = 0; i < found; i++) {
        const char *name = entries[i]->d_name;
        if (ok && (files[count] = audit_file_reopen(writer->folder, name, &writer->chain.key, err)))
            count++;
        else
            ok = ok && err->code == ERROR_CONFLICT; /* it is a draining daemon's */
        free(entries[i]);
    }
    free((void *)entries);
    if (ok)
        queue_leftovers(writer, files, count);
    while (!ok && count)
        audit_file_close(files[--count]);
    return ok;
}

/* Finishes the current file, or an empty one, under these marks. The caller holds `upkeep`. */
static bool seal_now(struct audit_writer *writer, const struct seal_marks *marks, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    bool ok = writer->current || writer_start_file(writer, err);
    if (ok) {
        writer->current->seal.marks = *marks;
        writer->claims_files |= marks->fork;
        writer_retire(writer);
        ok = writer_finish_retired(writer, err);
    }
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

static bool check_main_line(const struct audit_writer *writer, struct error *err)
{
    return !writer->chain.branch ||
           FAIL(err, ERROR_CONFLICT, "another daemon has taken over the audit files");
}

/* A fork that still waits for its seal loses its mark. One that has it is joined by the next. */
static void call_off_fork(struct audit_writer *writer)
{
    struct seal_link sealed = {0};
    struct error err;
    pthread_mutex_lock(&writer->lock);
    LIST_EACH (link, &writer->retired) {
        struct audit_file *file = CONTAINER_OF(link, struct audit_file, link);
        if (!file->sealed)
            file->seal.marks.fork = false;
        else if (file->seal.marks.fork)
            sealed = file->seal.self;
    }
    sealed.branch = sealed.number;
    if (sealed.number && (writer->current || writer_start_file(writer, &err))) {
        writer->current->seal.marks.join = sealed;
        writer_retire(writer);
    }
    pthread_mutex_unlock(&writer->lock);
}

bool audit_writer_fork(struct audit_writer *writer, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok =
        check_main_line(writer, err) && seal_now(writer, &(struct seal_marks){.fork = true}, err);
    if (ok)
        writer->chain.branch = writer->chain.head.number;
    else
        call_off_fork(writer);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

/* The caller holds `upkeep`. */
static bool end_branch(struct audit_writer *writer, struct seal_link *last, struct error *err)
{
    INVARIANT(writer->chain.branch);
    pthread_mutex_lock(&writer->lock);
    if (writer->current)
        writer_retire(writer);
    bool ok = writer_finish_retired(writer, err);
    pthread_mutex_unlock(&writer->lock);
    *last = writer->chain.head;
    last->branch = writer->chain.branch;
    return ok;
}

bool audit_writer_end_branch(struct audit_writer *writer, struct seal_link *last, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok = end_branch(writer, last, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

/* What the other writer left goes first, since a file of it may hold the main line's next seal. */
static bool resume_main_line(struct audit_writer *writer, struct error *err)
{
    struct list own = {0};
    const struct audit_chain branch = writer->chain;
    pthread_mutex_lock(&writer->lock);
    for (struct link *link; (link = list_pop(&writer->retired));)
        list_append(&own, link);
    bool ok =
        audit_chain_resume(&writer->chain, writer->folder, err) && writer_recover(writer, err);
    for (struct link *link; (link = list_pop(&own));)
        list_append(&writer->retired, link);
    pthread_mutex_unlock(&writer->lock);
    if (!ok) {
        writer->chain.head = branch.head;
        writer->chain.marks = branch.marks;
        writer->chain.branch = branch.branch;
    }
    return ok;
}

bool audit_writer_rejoin(struct audit_writer *writer, struct error *err)
{
    struct seal_marks marks = {0};
    pthread_mutex_lock(&writer->upkeep);
    bool ok = end_branch(writer, &marks.join, err) && resume_main_line(writer, err) &&
              seal_now(writer, &marks, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

bool audit_writer_join(struct audit_writer *writer, const struct seal_link *last, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok =
        check_main_line(writer, err) && seal_now(writer, &(struct seal_marks){.join = *last}, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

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
    return audit_record_action(writer, &action, err) && seal_now(writer, &marks, err);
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
    bool ok = check_main_line(writer, err) &&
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

void audit_writer_set_revision(struct audit_writer *writer, uint64_t policy_revision)
{
    writer->policy_revision = policy_revision;
}

const struct audit_key *audit_writer_key(const struct audit_writer *writer)
{
    return &writer->chain.key;
}
