/* Divides the places in one of a worker's tables among sandboxes. None gets more than it leaves
 * free, so several greedy ones cannot fill the table. The zeroed one is ready. */
#pragma once

#include "common/base.h"

enum {
    SHARE_SLOTS = 1024,
};

struct shares {
    size_t taken;
    uint16_t by_slot[SHARE_SLOTS]; /* the few sandboxes that share a slot share its room */
};

/* `sandbox` is a hash of its uid. */
static inline MUST_CHECK bool shares_take(struct shares *shares, uint64_t sandbox, size_t places,
                                          uint16_t most_each)
{
    uint16_t *own = &shares->by_slot[sandbox % SHARE_SLOTS];
    if (*own >= min_size(most_each, places - shares->taken))
        return false;
    ++*own;
    shares->taken++;
    return true;
}

static inline void shares_give(struct shares *shares, uint64_t sandbox)
{
    shares->by_slot[sandbox % SHARE_SLOTS]--;
    shares->taken--;
}
