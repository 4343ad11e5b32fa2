/* The last line of a finished file. docs/audit-seals.md defines it. */
#pragma once

#include "audit/key.h"
#include "common/json.h"

#define AUDIT_NAME_SIZE 96

/* Names a seal. The zeroed link names none. */
struct seal_link {
    char file[AUDIT_NAME_SIZE];
    char hash[HASH_TEXT_SIZE];
    uint64_t number; /* one more than that of the seal before it */
    uint64_t branch; /* 0 on the main line, else the number of the fork that it follows */
};

/* What a seal says about the chain. */
struct seal_marks {
    bool fork;
    struct seal_link join; /* the last seal of a branch */
    uint64_t pruned;       /* the files up to this number may be gone */
    uint64_t missing;      /* how many of those were gone before a prune came to them */
};

struct seal {
    struct seal_link self, previous;
    struct seal_marks marks;
    int64_t time;
    uint64_t records;
    uint64_t bytes; /* before the seal; not a part of the line */
    uint64_t size;  /* of the whole file, likewise */
    char content_hash[HASH_TEXT_SIZE];
    char key_id[KEY_ID_SIZE];
    bool recovered;
};

/* Fills the empty `line`, and sets the seal's own hash. */
MUST_CHECK bool seal_format(struct seal *seal, struct slice identity, const struct audit_key *key,
                            struct buf *line, struct error *err);

enum seal_state {
    SEAL_ABSENT,     /* the file does not end in one, or cannot be read */
    SEAL_UNVERIFIED, /* none of the keys has its id */
    SEAL_FORGED,
    SEAL_SIGNED,
};

/* Reads only the file's end. */
enum seal_state seal_read(int fd, const struct audit_key *keys, size_t key_count,
                          struct seal *seal);

/* The same for a file in a folder, with one key or NULL. */
enum seal_state seal_read_file(const char *folder, const char *name, const struct audit_key *key,
                               struct seal *seal);

/* {"file", "hash", "number", "branch"?} */
json_t *seal_link_to_json(const struct seal_link *link);
MUST_CHECK bool seal_link_from_json(const json_t *object, struct seal_link *link);
