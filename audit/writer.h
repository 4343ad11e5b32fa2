/* The audit files of a home, in its audit/ folder. Only the holder of the home's lock may open
 * them. Any thread may append. */
#pragma once

#include "common/json.h"

struct audit_action;
struct audit_key;
struct audit_writer;
struct prune_request;
struct seal_link;

/* When the open file is finished and renamed to *.jsonl. 0 turns a limit off. */
struct audit_limits {
    int64_t interval;
    uint64_t events; /* closes at most one file a second */
    uint64_t bytes;
    /* When a daemon prunes finished files. */
    int64_t retention;
    uint64_t max_bytes;
};

enum audit_mode {
    /* A thread of the writer's own syncs each second and finishes files, so that an append never
     * waits for the disk. Closing finishes the last file. */
    AUDIT_MODE_DAEMON,
    /* For policyctl with no daemon. Each append is synced, and successive commands share one open
     * file, whatever its age, until it is full or a daemon starts. */
    AUDIT_MODE_COMMAND,
};

/* Seals the files that a crash left open, dropping a torn last line. Makes no file until the
 * first record. */
MUST_CHECK struct audit_writer *audit_writer_open(const char *home, enum audit_mode mode,
                                                  const struct audit_limits *limits,
                                                  struct error *err);
void audit_writer_set_limits(struct audit_writer *writer, const struct audit_limits *limits);

/* The `org_name` of later records, or NULL for none. One thread at a time may call it. */
void audit_writer_set_org(struct audit_writer *writer, const char *name);

/* The `policy_revision` of the records that the writer makes by itself. */
void audit_writer_set_revision(struct audit_writer *writer, uint64_t policy_revision);

const struct audit_key *audit_writer_key(const struct audit_writer *writer);

/* Pruning and the steps of a takeover wait for the disk, so no worker may call them. */

/* Answers as prune_describe does. `action` has the caller and the revision for the record; with
 * NULL nothing is removed. */
MUST_CHECK json_t *audit_writer_prune(struct audit_writer *writer,
                                      const struct prune_request *request,
                                      const struct audit_action *action, struct error *err);

/* A takeover. The old daemon forks before it gives up the home's lock, and from then on writes a
 * branch, whose files the new daemon's writer leaves alone. After its last record it ends the
 * branch and passes `last` to the new daemon, which joins it. */
MUST_CHECK bool audit_writer_fork(struct audit_writer *writer, struct error *err);
MUST_CHECK bool audit_writer_end_branch(struct audit_writer *writer, struct seal_link *last,
                                        struct error *err);
MUST_CHECK bool audit_writer_join(struct audit_writer *writer, const struct seal_link *last,
                                  struct error *err);

/* For the old daemon, once a new one that failed has closed its writer: takes up the main line
 * where that one left it, and joins its own branch. */
MUST_CHECK bool audit_writer_rejoin(struct audit_writer *writer, struct error *err);

/* No other thread may still append. Takes NULL. */
void audit_writer_close(struct audit_writer *writer);

/* Appends `count` whole lines, all or none. After a failure, later appends may succeed. */
MUST_CHECK bool audit_writer_append(struct audit_writer *writer, struct slice lines, size_t count,
                                    struct error *err);

/* Is shown the lines of each append that succeeds, on the appender's thread and under the writer's
 * lock, so it must be quick. There is one tap at most, and NULL removes it. */
typedef void audit_tap_fn(void *context, struct slice lines, size_t count);
void audit_writer_set_tap(struct audit_writer *writer, audit_tap_fn *tap, void *context);

/* The members that say who and where, as JSON text with a comma before each. */
struct slice audit_writer_identity(const struct audit_writer *writer);

/* {"folder", "session_id", "healthy", "error"?, "file"?, "records", "bytes", "files_finished",
 *  "files_recovered", "failed_writes"}. The counts are since it was opened. */
json_t *audit_writer_status(struct audit_writer *writer);
