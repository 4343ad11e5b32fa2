/* How a page is written down. In any text, what stands between backticks is typed as it is, and
 * the rest is plain: the format escapes both. */
#pragma once

#include "common/buf.h"

/* A row's cells, or a table's titles. The first is the term and the last explains it. */
#define CELLS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct format {
    /* What stands around a marker's words, on a comment line of its own. */
    const char *comment_start, *comment_end;
    /* With the paragraph that follows it. */
    void (*heading)(struct buf *out, const char *title, const char *text);
    void (*paragraph)(struct buf *out, const char *text);
    void (*table)(struct buf *out, const char *const *titles); /* NULL if rows need none */
    void (*row)(struct buf *out, const char *const *titles, const char *const *cells);
};

extern const struct format format_markdown, format_roff;
