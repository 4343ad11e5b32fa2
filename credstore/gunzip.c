#include "credstore/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define PIECE (16 * KIB)

enum {
    GZIP_ONLY = 16, /* added to zlib's window size */
};

struct gunzip {
    z_stream zlib;
    bool in_member;
    char output[PIECE];
};

/* zlib's window holds decoded bytes, so it too must be wiped. */
static void *take_memory(void *arena, unsigned count, unsigned size)
{
    return arena_alloc(arena, (size_t)count * size);
}

static void leave_to_arena(void *arena, void *memory)
{
    (void)arena, (void)memory;
}

struct gunzip *gunzip_new(struct arena *arena)
{
    struct gunzip *self = arena_alloc(arena, sizeof *self);
    if (!self)
        return NULL;
    self->zlib = (z_stream){.zalloc = take_memory, .zfree = leave_to_arena, .opaque = arena};
    self->in_member = false;
    return inflateInit2(&self->zlib, GZIP_ONLY + MAX_WBITS) == Z_OK ? self : NULL;
}

enum gunzip_status gunzip_step(struct gunzip *gunzip, struct slice *input, struct slice *output)
{
    z_stream *zlib = &gunzip->zlib;
    const size_t offered = min_size(input->len, PIECE);
    gunzip->in_member |= offered > 0;
    zlib->next_in = (const Bytef *)input->ptr;
    zlib->avail_in = (uInt)offered;
    zlib->next_out = (Bytef *)gunzip->output;
    zlib->avail_out = PIECE;
    int result = inflate(zlib, Z_SYNC_FLUSH);
    *input = slice_skip(*input, offered - zlib->avail_in);
    *output = (struct slice){gunzip->output, PIECE - zlib->avail_out};
    if (result == Z_STREAM_END) {
        gunzip->in_member = false;
        result = inflateReset(zlib);
    }
    if (result != Z_OK && result != Z_BUF_ERROR)
        return result == Z_MEM_ERROR ? GUNZIP_NO_MEMORY : GUNZIP_CORRUPT;
    return input->len || output->len == PIECE ? GUNZIP_MORE : GUNZIP_DRAINED;
}

bool gunzip_is_whole(const struct gunzip *gunzip)
{
    return !gunzip->in_member;
}
