/* Hashing on a guest's behalf. */
#pragma once

#include <openssl/err.h>
#include <openssl/sha.h>

#include "common/slice.h"

/* False when memory has run out. An error left in the thread's queue would fail its next TLS read,
 * on whichever connection. */
MUST_CHECK static inline bool digest_sha256(struct slice bytes, uint8_t out[SHA256_DIGEST_LENGTH])
{
    if (SHA256((const uint8_t *)bytes.ptr, bytes.len, out))
        return true;
    ERR_clear_error();
    return false;
}
