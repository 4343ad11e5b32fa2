/* Percent-encoding (RFC 3986 §2.1), read a byte at a time so that nothing needs a copy. */
#pragma once

#include "common/slice.h"

static inline bool percent_starts_with_escape(struct slice text)
{
    return text.len >= 3 && text.ptr[0] == '%' && ascii_hex_value(text.ptr[1]) >= 0 &&
           ascii_hex_value(text.ptr[2]) >= 0;
}

/* Takes one decoded byte off `text`, which is not empty. A stray '%' stands for itself. */
static inline char percent_take(struct slice *text)
{
    const char *at = text->ptr;
    bool escape = percent_starts_with_escape(*text);
    *text = slice_skip(*text, escape ? 3 : 1);
    return (char)(escape ? ascii_hex_value(at[1]) * 16 + ascii_hex_value(at[2]) : at[0]);
}

static inline bool percent_has_bad_escape(struct slice text)
{
    for (; text.len; text = slice_skip(text, 1)) {
        if (text.ptr[0] == '%' && !percent_starts_with_escape(text))
            return true;
    }
    return false;
}
