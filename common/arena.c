#include "common/arena.h"

#include <stdalign.h>

#include "common/block.h"

enum {
    USUAL_BLOCK = 4096,
};

struct arena_block {
    struct arena_block *older;
    size_t size, used; /* both count this header */
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->newest;
    if (!block || size > block->size - block->used) {
        size_t block_size = max_size(USUAL_BLOCK, sizeof *block + size);
        block = block_take(&block_size);
        if (!block)
            return NULL;
        *block = (struct arena_block){arena->newest, block_size, sizeof *block};
        arena->newest = block;
    }
    void *memory = (char *)block + block->used;
    block->used += size;
    return memory;
}

bool arena_keep(struct arena *arena, struct slice *bytes)
{
    char *copy = arena_alloc(arena, bytes->len);
    if (!copy)
        return false;
    if (bytes->len)
        memcpy(copy, bytes->ptr, bytes->len);
    bytes->ptr = copy;
    return true;
}

size_t arena_weight(const struct arena *arena)
{
    size_t weight = 0;
    for (const struct arena_block *block = arena->newest; block; block = block->older)
        weight += block->size;
    return weight;
}

void arena_release(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        explicit_bzero(block->data, block->used - sizeof *block);
        block_give(block, block->size);
    }
}
