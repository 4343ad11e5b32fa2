#include <malloc.h>
#include <stdlib.h>

#include "proxyd/net/h2_wire.h"

static void wipe_and_free(void *memory, void *unused)
{
    (void)unused;
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *allocate(size_t size, void *unused)
{
    (void)unused;
    return malloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *unused)
{
    (void)unused;
    return calloc(count, size);
}

static void *reallocate(void *memory, size_t size, void *unused)
{
    (void)unused;
    return realloc(memory, size);
}

nghttp2_mem *h2_wiping_memory(void)
{
    static nghttp2_mem wiping = {NULL, allocate, wipe_and_free, allocate_zeroed, reallocate};
    return &wiping;
}
