/* Decoding gzip (RFC 1952) a bounded piece at a time, whatever the ratio. Nothing here does I/O. */
#pragma once

#include "common/arena.h"

struct gunzip;

/* All its memory comes from the arena, and goes with it. NULL when memory has run out. */
MUST_CHECK struct gunzip *gunzip_new(struct arena *arena);

enum gunzip_status {
    GUNZIP_NO_MEMORY,
    GUNZIP_CORRUPT,
    GUNZIP_MORE,    /* call again, even with no input left */
    GUNZIP_DRAINED, /* all the input is taken, and all that it stands for has been given */
};

/* Takes at most 16 KiB off the front of `*input`, and gives at most as much in `*output`, which is
 * valid until the next call. */
MUST_CHECK enum gunzip_status gunzip_step(struct gunzip *gunzip, struct slice *input,
                                          struct slice *output);

/* Whether the input may end here: it is not in the middle of a member. */
bool gunzip_is_whole(const struct gunzip *gunzip);
