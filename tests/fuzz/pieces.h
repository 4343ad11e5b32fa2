/* Cutting a target's input into the pieces in which a network might bring it. */
#pragma once

#include <stdlib.h>

#include "common/alloc.h"

/* Takes a byte that sets up the run. It is 0 once the input has run out. */
static inline uint8_t take_choice(struct slice *input)
{
    uint8_t choice = input->len ? (uint8_t)input->ptr[0] : 0;
    *input = slice_skip(*input, 1);
    return choice;
}

/* The zeroed cutter leaves the input whole. */
struct cutter {
    size_t longest;
    uint32_t state;
};

/* Its pieces are at most 1, 4, 16, and so on up to 16384 bytes long. */
static inline struct cutter cutter_of(uint8_t choice)
{
    return (struct cutter){(size_t)1 << 2 * (choice % 8), choice};
}

/* The length of the next piece, when `left` bytes have yet to come. */
static inline size_t cutter_next(struct cutter *cutter, size_t left)
{
    if (!cutter->longest)
        return left;
    cutter->state = cutter->state * 1664525U + 1013904223U;
    return min_size(left, 1 + (cutter->state >> 16) % cutter->longest);
}

/* A copy with nothing after it, so that ASan sees a read of bytes that have not come. Free it. */
static inline char *exact_copy(struct slice bytes)
{
    char *copy = xcalloc(max_size(bytes.len, 1), 1);
    if (bytes.len)
        memcpy(copy, bytes.ptr, bytes.len);
    return copy;
}
