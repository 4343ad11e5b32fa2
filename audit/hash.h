/* SHA-256, as the lower-case hexadecimal that seals hold. */
#pragma once

#include <openssl/types.h>

#include "common/slice.h"

#define HASH_TEXT_SIZE 65 /* with the terminator */

void hash_of(struct slice bytes, char hash[HASH_TEXT_SIZE]);

/* A running digest. It is NULL when memory has run out, and reading it leaves it usable. */
MUST_CHECK EVP_MD_CTX *hash_begin(void);
void hash_add(EVP_MD_CTX *digest, struct slice bytes);
void hash_read(const EVP_MD_CTX *digest, char hash[HASH_TEXT_SIZE]);

/* Whether `text` is exactly `length` lower-case hexadecimal digits. */
bool hash_is_text(struct slice text, size_t length);
