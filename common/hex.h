/* Bytes as lower-case hexadecimal. */
#pragma once

#include "common/base.h"

/* `out` takes two digits for each byte, and a terminator. Returns `out`. */
static inline char *hex_write(const uint8_t *bytes, size_t count, char *out)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < count; i++) {
        out[2 * i] = digits[bytes[i] >> 4];
        out[2 * i + 1] = digits[bytes[i] & 15];
    }
    out[2 * count] = '\0';
    return out;
}
