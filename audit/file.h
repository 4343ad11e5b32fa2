/* One open audit file, for the files of this module. It is named
 * audit-<UTC>-<session>-<sequence>.jsonl.tmp, and loses the .tmp when it is finished. */
#pragma once

#include <limits.h>

#include "audit/seal.h"
#include "common/error.h"
#include "common/list.h"
#include "common/random.h"
#include "common/slice.h"

/* Marks the file that commands share when there is no daemon. A daemon counts from 1. */
#define AUDIT_SHARED_SEQUENCE 0
#define AUDIT_UNFINISHED ".tmp"

struct audit_file {
    struct link link;
    int fd;
    char session_id[UUID_SIZE];
    uint64_t sequence;
    int64_t opened;          /* by the monotonic clock */
    uint64_t records, bytes; /* of whole lines */
    bool torn;               /* a part of a line may follow `bytes` */
    bool name_synced;
    bool sealed, renamed;
    bool lost;          /* someone took it away while it was open */
    EVP_MD_CTX *digest; /* of what was appended, whatever the disk holds by now */
    struct seal seal;   /* until it is sealed, only its name, its marks and `recovered` */
    char path[PATH_MAX];
};

/* Neither of these two waits for the disk. Both leave errno set when they fail. */
MUST_CHECK struct audit_file *audit_file_create(const char *folder, const char *session_id,
                                                uint64_t sequence, struct error *err);
MUST_CHECK bool audit_file_append(struct audit_file *file, struct slice lines, size_t count,
                                  struct error *err);

/* One thread may call these two while another appends. */
MUST_CHECK bool audit_file_sync(struct audit_file *file, struct error *err);
bool audit_file_is_deleted(const struct audit_file *file);

/* Gives a sealed file its finished name, or sets `lost`. */
MUST_CHECK bool audit_file_publish(struct audit_file *file, struct error *err);

/* Keeps other writers from reopening it until it is closed. ERROR_CONFLICT if one has it. */
MUST_CHECK bool audit_file_claim(struct audit_file *file, struct error *err);

/* Adds a file's first `bytes` to the digest and counts their lines, or is false with errno set. */
MUST_CHECK bool audit_file_digest(int fd, uint64_t bytes, EVP_MD_CTX *digest, uint64_t *lines);

/* Frees `file` and leaves it on disk as it is. */
void audit_file_close(struct audit_file *file);

/* Whether `name` is that of an unfinished audit file. */
bool audit_file_is_unfinished(const char *name);

/* Opens such a file to go on with, without its torn last line if it has one. ERROR_CONFLICT if
 * it is another writer's. */
MUST_CHECK struct audit_file *audit_file_reopen(const char *folder, const char *name,
                                                const struct audit_key *key, struct error *err);
