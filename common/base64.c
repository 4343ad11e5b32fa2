#include "common/base64.h"

#include <openssl/evp.h>

void base64_encode(struct buf *out, struct slice bytes)
{
    uint8_t *room = (uint8_t *)buf_reserve(out, (bytes.len + 2) / 3 * 4 + 1);
    if (room)
        buf_commit(out, (size_t)EVP_EncodeBlock(room, (const uint8_t *)bytes.ptr, (int)bytes.len));
}

/* OpenSSL skips white space, wants whole groups and counts padding as data, so it gets only
 * checked digits, with the last group filled up. */
bool base64_decode(struct buf *out, struct slice text)
{
    for (int i = 0; i < 2 && slice_ends_with(text, SLICE("=")); i++)
        text.len--;
    if (!slice_is_made_of(text, "+/"))
        return false;
    size_t odd = text.len % 4;
    size_t whole = text.len - odd;
    uint8_t *room = odd == 1 ? NULL : (uint8_t *)buf_reserve(out, whole / 4 * 3 + 3);
    if (!room || (whole && EVP_DecodeBlock(room, (const uint8_t *)text.ptr, (int)whole) < 0))
        return false;
    if (odd) {
        uint8_t group[4] = {'A', 'A', 'A', 'A'};
        memcpy(group, text.ptr + whole, odd);
        (void)EVP_DecodeBlock(room + whole / 4 * 3, group, 4);
    }
    buf_commit(out, text.len * 3 / 4);
    return true;
}
