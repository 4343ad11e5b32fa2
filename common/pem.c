#include "common/pem.h"

#include <openssl/bio.h>

#include "common/alloc.h"

BIO *pem_next_block(struct slice *text)
{
    if (text->len == 0)
        return NULL;
    size_t next = slice_find(*text, SLICE("\n-----BEGIN "));
    size_t length = next == SIZE_MAX ? text->len : next + 1;
    BIO *block = xcheck(BIO_new_mem_buf(text->ptr, (int)length));
    *text = slice_skip(*text, length);
    return block;
}
