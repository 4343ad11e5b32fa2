/* Memory with one lifetime, such as a request's. Nothing in it moves, and all of it is wiped on
 * release since a request may hold a credential. The zeroed arena is ready. */
#pragma once

#include "common/slice.h"

struct arena {
    struct arena_block *newest;
};

/* Aligned for any type and not zeroed. NULL when memory has run out. */
MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);

/* Replaces `*bytes` with a copy that lives in the arena. */
MUST_CHECK bool arena_keep(struct arena *arena, struct slice *bytes);

/* The bytes of memory that it holds. */
size_t arena_weight(const struct arena *arena);

void arena_release(struct arena *arena);
