/* Where a home's chain of seals stands. Its head is kept outside the audit folder, since a shipper
 * may take the finished files away. One thread at a time may use it.
 *
 * A file is finished in three durable steps: its seal, the head, its name. Whichever a crash or a
 * full disk interrupts, finishing the file again does only what is left. */
#pragma once

#include "audit/file.h"

struct audit_chain {
    struct audit_key key;
    char *head_path;
    struct seal_link head;
    struct seal_marks marks; /* the head's; the next seal inherits those about pruning */
    uint64_t branch; /* not 0 once another writer has the main line, and with it the head's file */
};

/* Makes the key of a new home, and fails if that of a chain is missing. */
MUST_CHECK bool audit_chain_open(struct audit_chain *chain, const char *home, const char *folder,
                                 struct error *err);
void audit_chain_close(struct audit_chain *chain);

/* Leaves a branch for the head of the main line. A failure changes nothing. */
MUST_CHECK bool audit_chain_resume(struct audit_chain *chain, const char *folder,
                                   struct error *err);

/* Files must come in order: after a failure, the same one is next. */
MUST_CHECK bool audit_chain_finish(struct audit_chain *chain, struct audit_file *file,
                                   struct slice identity, struct error *err);

/* The home's last seal. False if it has none. */
bool audit_chain_read_head(const char *home, struct seal_link *head);

/* The seals of a folder's finished files that claim to be by `key`, with signatures unchecked.
 * They come in the order of the main line, with each branch after its fork. */
struct seal_list {
    struct seal *seals;
    size_t count;
};

MUST_CHECK bool audit_chain_list(const char *folder, const struct audit_key *key,
                                 struct seal_list *list, struct error *err);

/* The number of the main line's file with which this one is pruned. */
static inline uint64_t seal_place(const struct seal *seal)
{
    return seal->self.branch ? seal->self.branch : seal->self.number;
}
