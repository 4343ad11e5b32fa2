#include "audit/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/writer_state.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/home.h"
#include "common/log.h"

/* Files that may wait for the keeper. Past this the current one grows instead, so that a slow disk
 * or a tiny limit cannot use up the descriptors. */
#define RETIRED_LIMIT 32

/* Logs only when a failure begins, since a full disk fails every request. */
static void note_result(struct audit_writer *writer, bool *failing, bool ok,
                        const struct error *err)
{
    if (!ok)
        writer->failure = *err;
    if (!ok && !*failing)
        log_error("%s", err->message);
    if (ok && *failing)
        log_info("the audit files can be written again");
    *failing = !ok;
}

static bool has_reached(uint64_t amount, uint64_t limit)
{
    return limit && amount >= limit;
}

void writer_retire(struct audit_writer *writer)
{
    list_append(&writer->retired, &writer->current->link);
    writer->retired_count++;
    writer->has_retired = true;
    writer->current = NULL;
    writer->unsynced = false;
    pthread_cond_signal(&writer->wake);
}

static void retire_if_due(struct audit_writer *writer, int64_t now)
{
    const struct audit_file *file = writer->current;
    const struct audit_limits *limits = &writer->limits;
    if (!file || writer->retired_count >= RETIRED_LIMIT)
        return;
    if (has_reached(file->bytes, limits->bytes) ||
        (limits->interval && now - file->opened >= limits->interval)) {
        writer_retire(writer);
    } else if (has_reached(file->records, limits->events) && now >= writer->count_closes_at) {
        writer->count_closes_at = now + SECOND;
        writer_retire(writer);
    }
}

bool writer_start_file(struct audit_writer *writer, struct error *err)
{
    bool shared = writer->mode == AUDIT_MODE_COMMAND && !writer->has_retired;
    uint64_t sequence = shared ? AUDIT_SHARED_SEQUENCE : writer->sequence + 1;
    writer->current = audit_file_create(writer->folder, writer->session_id, sequence, err);
    if (!writer->current && errno == EMFILE && writer->spare_fd >= 0) {
        close(writer->spare_fd);
        writer->spare_fd = -1;
        writer->current = audit_file_create(writer->folder, writer->session_id, sequence, err);
    }
    if (!writer->current)
        return false;
    writer->sequence = sequence;
    if (writer->claims_files && !audit_file_claim(writer->current, err)) {
        audit_file_close(writer->current);
        writer->current = NULL;
        return false;
    }
    pthread_cond_signal(&writer->wake); /* its interval may end before the keeper's sleep */
    return true;
}

bool audit_writer_append(struct audit_writer *writer, struct slice lines, size_t count,
                         struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    bool ok = (writer->current || writer_start_file(writer, err)) &&
              audit_file_append(writer->current, lines, count, err);
    if (writer->mode == AUDIT_MODE_COMMAND) {
        ok = ok && audit_file_sync(writer->current, err);
    } else {
        writer->unsynced |= ok;
        note_result(writer, &writer->append_failing, ok, err);
        retire_if_due(writer, clock_monotonic());
    }
    writer->records += ok ? count : 0;
    writer->bytes += ok ? lines.len : 0;
    writer->failed_writes += !ok;
    if (ok && writer->tap)
        writer->tap(writer->tap_context, lines, count);
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

void audit_writer_set_tap(struct audit_writer *writer, audit_tap_fn *tap, void *context)
{
    pthread_mutex_lock(&writer->lock);
    writer->tap = tap;
    writer->tap_context = context;
    pthread_mutex_unlock(&writer->lock);
}

static bool is_worth_sealing(const struct audit_file *file)
{
    const struct seal_marks *marks = &file->seal.marks;
    return file->bytes || marks->fork || marks->join.number || marks->pruned;
}

static bool finish_file(struct audit_writer *writer, struct audit_file *file, struct error *err)
{
    if (is_worth_sealing(file))
        return audit_chain_finish(&writer->chain, file, audit_writer_identity(writer), err);
    return unlink(file->path) == 0 || errno == ENOENT ||
           FAIL_ERRNO(err, "cannot remove %s", file->path);
}

/* Files that retire meanwhile wait for the next call, so a fork is the last that it seals. */
bool writer_finish_retired(struct audit_writer *writer, struct error *err)
{
    for (size_t left = writer->retired_count; left; left--) {
        struct audit_file *file =
            CONTAINER_OF(list_first(&writer->retired), struct audit_file, link);
        pthread_mutex_unlock(&writer->lock);
        bool ok = finish_file(writer, file, err);
        pthread_mutex_lock(&writer->lock);
        /* Its seal stays in the chain, so that verifying finds it missing. */
        if (ok && file->lost)
            error_set(err, ERROR_INTERNAL,
                      "the open audit file %s was deleted, and its %" PRIu64 " records with it",
                      file->path, file->records);
        note_result(writer, &writer->keeper_failing, ok && !file->lost, err);
        if (!ok)
            return false;
        link_remove(&file->link);
        writer->retired_count--;
        writer->files_finished += file->renamed;
        writer->retention.bytes += file->bytes;
        pthread_mutex_unlock(&writer->lock);
        audit_file_close(file);
        pthread_mutex_lock(&writer->lock);
    }
    return true;
}

static void take_both_locks(struct audit_writer *writer)
{
    pthread_mutex_lock(&writer->upkeep);
    pthread_mutex_lock(&writer->lock);
}

static void drop_both_locks(struct audit_writer *writer)
{
    pthread_mutex_unlock(&writer->lock);
    pthread_mutex_unlock(&writer->upkeep);
}

/* Called with both locks. */
static void sync_current(struct audit_writer *writer)
{
    struct audit_file *file = writer->current;
    bool unsynced = writer->unsynced;
    struct error err;
    if (!file)
        return;
    writer->unsynced = false;
    pthread_mutex_unlock(&writer->lock);
    bool deleted = audit_file_is_deleted(file);
    bool ok = deleted || !unsynced || audit_file_sync(file, &err);
    pthread_mutex_lock(&writer->lock);
    if (deleted && writer->current == file)
        writer_retire(writer);
    if (!deleted && unsynced && (!ok || !writer->retired_count))
        note_result(writer, &writer->keeper_failing, ok, &err);
}

static void sleep_until_needed(struct audit_writer *writer, int64_t until)
{
    int64_t interval = writer->limits.interval;
    if (writer->current && writer->retired_count < RETIRED_LIMIT && interval &&
        interval < until - writer->current->opened)
        until = writer->current->opened + interval;
    struct timespec deadline = {until / SECOND, until % SECOND * 1000};
    pthread_cond_clockwait(&writer->wake, &writer->lock, CLOCK_MONOTONIC, &deadline);
}

static void *keep_files(void *context)
{
    struct audit_writer *writer = context;
    int64_t next_sync = clock_monotonic() + SECOND;
    bool stuck = false; /* a file could not be finished, and is tried again each second */
    for (take_both_locks(writer); !writer->stopping; take_both_locks(writer)) {
        struct error err;
        int64_t now = clock_monotonic();
        bool second_passed = now >= next_sync;
        if (writer->spare_fd < 0)
            writer->spare_fd = open("/", O_PATH | O_CLOEXEC);
        retire_if_due(writer, now);
        if (second_passed) {
            next_sync = now + SECOND;
            sync_current(writer);
        }
        if (second_passed || !stuck)
            stuck = !writer_finish_retired(writer, &err);
        if (second_passed)
            writer_apply_retention(writer, stuck);
        pthread_mutex_unlock(&writer->upkeep);
        if (!writer->stopping && (stuck || !writer->retired_count))
            sleep_until_needed(writer, next_sync);
        pthread_mutex_unlock(&writer->lock);
    }
    drop_both_locks(writer);
    return NULL;
}

static bool start_keeper(struct audit_writer *writer, struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(&writer->keeper, NULL, keep_files, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    writer->has_keeper = result == 0;
    return writer->has_keeper ||
           FAIL(err, ERROR_INTERNAL, "cannot start the audit thread: %s", strerror(result));
}

static bool start(struct audit_writer *writer, const char *home, struct error *err)
{
    if (!file_make_folders(writer->folder, err) ||
        !audit_chain_open(&writer->chain, home, writer->folder, err) ||
        !writer_recover(writer, err))
        return false;
    line_identity(&writer->identity, writer->session_id);
    if (writer->identity.failed)
        return FAIL(err, ERROR_INTERNAL, "no memory to open the audit files");
    /* A full disk does not keep the home from opening: the leftovers wait their turn. */
    take_both_locks(writer);
    writer_finish_retired(writer, err);
    drop_both_locks(writer);
    return writer->mode == AUDIT_MODE_COMMAND || start_keeper(writer, err);
}

struct audit_writer *audit_writer_open(const char *home, enum audit_mode mode,
                                       const struct audit_limits *limits, struct error *err)
{
    struct audit_writer *writer = xcalloc(1, sizeof *writer);
    writer->mode = mode;
    writer->folder = home_path(home, HOME_AUDIT);
    writer->limits = *limits;
    writer->spare_fd = -1;
    random_uuid(writer->session_id);
    pthread_mutex_init(&writer->upkeep, NULL);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->wake, NULL);
    if (start(writer, home, err))
        return writer;
    audit_writer_close(writer);
    return NULL;
}

void audit_writer_set_limits(struct audit_writer *writer, const struct audit_limits *limits)
{
    pthread_mutex_lock(&writer->lock);
    writer->limits = *limits;
    pthread_cond_signal(&writer->wake);
    pthread_mutex_unlock(&writer->lock);
}

static void stop_keeper(struct audit_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->wake);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->keeper, NULL);
}

static bool serves_next_command(const struct audit_writer *writer)
{
    return writer->mode == AUDIT_MODE_COMMAND &&
           writer->current->sequence == AUDIT_SHARED_SEQUENCE &&
           !has_reached(writer->current->records, writer->limits.events) &&
           !has_reached(writer->current->bytes, writer->limits.bytes);
}

void audit_writer_close(struct audit_writer *writer)
{
    if (!writer)
        return;
    if (writer->has_keeper)
        stop_keeper(writer);
    struct error err;
    take_both_locks(writer);
    if (writer->current && serves_next_command(writer))
        audit_file_close(writer->current);
    else if (writer->current)
        writer_retire(writer);
    writer_finish_retired(writer, &err);
    for (struct link *link; (link = list_pop(&writer->retired));)
        audit_file_close(CONTAINER_OF(link, struct audit_file, link));
    drop_both_locks(writer);
    audit_chain_close(&writer->chain);
    pthread_mutex_destroy(&writer->upkeep);
    pthread_mutex_destroy(&writer->lock);
    pthread_cond_destroy(&writer->wake);
    if (writer->spare_fd >= 0)
        close(writer->spare_fd);
    for (struct org_identity *org; (org = writer->known_orgs);) {
        writer->known_orgs = org->next;
        buf_free(&org->members);
        free(org->name);
        free(org);
    }
    buf_free(&writer->identity);
    free(writer->folder);
    free(writer);
}

struct slice audit_writer_identity(const struct audit_writer *writer)
{
    const struct org_identity *org = writer->org;
    return buf_slice(org ? &org->members : &writer->identity);
}

void audit_writer_set_revision(struct audit_writer *writer, uint64_t policy_revision)
{
    writer->policy_revision = policy_revision;
}

const struct audit_key *audit_writer_key(const struct audit_writer *writer)
{
    return &writer->chain.key;
}

void audit_writer_set_org(struct audit_writer *writer, const char *name)
{
    struct org_identity *org = name ? writer->known_orgs : NULL;
    while (org && strcmp(org->name, name) != 0)
        org = org->next;
    if (name && !org) {
        org = xcalloc(1, sizeof *org);
        *org = (struct org_identity){writer->known_orgs, xstrdup(name)};
        buf_append(&org->members, buf_slice(&writer->identity));
        line_string(&org->members, MEMBER("org_name"), name);
        writer->known_orgs = xcheck(org->members.failed ? NULL : org);
    }
    writer->org = org;
}

static void set_text(json_t *status, const char *key, const char *text)
{
    json_object_set_new(status, key, json_text(slice_of(text)));
}

static void set_count(json_t *status, const char *key, uint64_t count)
{
    json_object_set_new(status, key, json_integer((json_int_t)count));
}

json_t *audit_writer_status(struct audit_writer *writer)
{
    json_t *status = xcheck(json_object());
    set_text(status, "folder", writer->folder);
    set_text(status, "session_id", writer->session_id);
    pthread_mutex_lock(&writer->lock);
    bool healthy = !writer->append_failing && !writer->keeper_failing;
    json_object_set_new(status, "healthy", json_boolean(healthy));
    if (!healthy)
        set_text(status, "error", writer->failure.message);
    if (writer->current)
        set_text(status, "file", writer->current->path);
    set_count(status, "records", writer->records);
    set_count(status, "bytes", writer->bytes);
    set_count(status, "files_finished", writer->files_finished);
    set_count(status, "files_recovered", writer->files_recovered);
    set_count(status, "failed_writes", writer->failed_writes);
    pthread_mutex_unlock(&writer->lock);
    return status;
}
