/* The texts of a keyring and of what it holds. No worker may call this: it ends the process when
 * memory has run out. */
#pragma once

#include "common/alloc.h"
#include "common/arena.h"

/* A copy in the arena, with a terminator. */
static inline struct slice keep_terminated(struct arena *arena, struct slice text)
{
    char *copy = xcheck(arena_alloc(arena, text.len + 1));
    if (text.len)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return (struct slice){copy, text.len};
}
