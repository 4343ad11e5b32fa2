/* Cutting PEM text apart. OpenSSL's readers stop at a damaged block as they do at the end, and a
 * block that is cut short takes the next one with it. */
#pragma once

#include <openssl/types.h>

#include "common/slice.h"

/* Takes the next block off `text`, for one of those readers. NULL at the end. The caller frees it,
 * and it borrows the text. */
MUST_CHECK BIO *pem_next_block(struct slice *text);
