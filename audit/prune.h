/* Choosing and removing a folder's oldest finished files. The writer records it in between. */
#pragma once

#include "audit/chain.h"

/* A file goes if it meets either of the first two. */
struct prune_request {
    int64_t before;     /* sealed earlier than this; 0 for none */
    uint64_t max_bytes; /* the finished files take more than this; UINT64_MAX for none */
    uint64_t through;   /* none with a higher number goes; 0 for no limit */
};

struct prune_plan {
    struct seal_list list; /* the caller frees its seals */
    size_t count;          /* of the first in the list, which go */
    uint64_t bytes, through;
    uint64_t missing; /* of the main line up to `through`: neither here nor pruned before */
    uint64_t kept_bytes;
    int64_t oldest_kept; /* when it was sealed, or 0 */
};

MUST_CHECK bool prune_plan(struct prune_plan *plan, const char *folder,
                           const struct audit_chain *chain, const struct prune_request *request,
                           struct error *err);

/* {"files", "bytes", "records", "kept_bytes", and if any go "first", "last", "through",
 * "missing"} */
json_t *prune_describe(const struct prune_plan *plan);

/* Oldest first, so that what a crash leaves is still a chain. */
MUST_CHECK bool prune_remove(const struct prune_plan *plan, const char *folder, struct error *err);
