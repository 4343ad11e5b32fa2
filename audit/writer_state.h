/* What writer.c and the writer_*.c files share.
 *
 * Appenders write to the current file under `lock`. A file that is due moves to `retired`, and the
 * next append makes another. Whoever holds `upkeep`, usually the keeper thread, syncs, seals and
 * prunes files, and lets go of `lock` while it waits for the disk. Nobody else closes a file, so
 * the one that it is syncing cannot vanish. `upkeep` is taken first. */
#pragma once

#include <pthread.h>

#include "audit/chain.h"
#include "audit/writer.h"

/* Workers read these with no lock, so each stays until the writer closes. */
struct org_identity {
    struct org_identity *next;
    char *name;
    struct buf members;
};

/* What is known of the finished files without reading the folder. */
struct retention {
    uint64_t bytes;
    int64_t oldest;      /* 0 before the first reading */
    uint64_t last_prune; /* the number of the file that records it */
    int64_t next_try;
};

struct audit_writer {
    enum audit_mode mode;
    char *folder;
    char session_id[UUID_SIZE];
    struct buf identity;
    struct org_identity *known_orgs;
    const struct org_identity *_Atomic org; /* or NULL */
    bool has_keeper;
    pthread_t keeper;
    _Atomic uint64_t policy_revision;

    pthread_mutex_t upkeep; /* guards these two */
    struct audit_chain chain;
    struct retention retention;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t wake;
    struct audit_limits limits;
    struct audit_file *current; /* NULL between files */
    struct list retired;
    size_t retired_count;
    uint64_t sequence;
    int spare_fd;            /* given up for a new file when the process has no descriptor left */
    int64_t count_closes_at; /* the earliest that the event count may close another file */
    bool unsynced, stopping;
    bool has_retired;
    bool claims_files; /* another writer may be recovering the folder */
    bool append_failing, keeper_failing;
    audit_tap_fn *tap;
    void *tap_context;
    struct error failure;
    uint64_t records, bytes, files_finished, files_recovered, failed_writes;
};

/* The caller of these two holds `lock`. */
bool writer_start_file(struct audit_writer *writer, struct error *err);
void writer_retire(struct audit_writer *writer);

/* The caller of these two holds both locks. A file that cannot be finished stays first in line. */
bool writer_finish_retired(struct audit_writer *writer, struct error *err);
void writer_apply_retention(struct audit_writer *writer, bool stuck);

/* The caller of these two holds `upkeep`. The first finishes the current file, or an empty one. */
bool writer_seal_now(struct audit_writer *writer, const struct seal_marks *marks,
                     struct error *err);
bool writer_check_main_line(const struct audit_writer *writer, struct error *err);

/* Takes up the files that earlier writers left open. */
MUST_CHECK bool writer_recover(struct audit_writer *writer, struct error *err);
