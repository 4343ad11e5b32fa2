#include "common/random.h"

#include <errno.h>
#include <sys/random.h>

void random_bytes(void *out, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)out + done, count - done, 0);
        INVARIANT(got > 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

int64_t random_between(int64_t least, int64_t most)
{
    uint64_t drawn;
    random_bytes(&drawn, sizeof drawn);
    return least + (int64_t)(drawn % (uint64_t)(most - least + 1));
}

void random_word(char *out, size_t length)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    for (size_t used = 0; used < length;) {
        uint8_t byte = 0;
        random_bytes(&byte, 1);
        if (byte % 64 < sizeof alphabet - 1)
            out[used++] = alphabet[byte % 64];
    }
    out[length] = '\0';
}

void random_uuid(char out[UUID_SIZE])
{
    static _Thread_local uint8_t supply[128][16];
    static _Thread_local size_t left;
    if (left == 0) {
        random_bytes(supply, sizeof supply);
        left = COUNT_OF(supply);
    }
    uint8_t *bytes = supply[--left];
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *out = '\0';
}
