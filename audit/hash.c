#include "audit/hash.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "common/alloc.h"
#include "common/hex.h"

bool hash_is_text(struct slice text, size_t length)
{
    for (size_t i = 0; i < text.len; i++) {
        if (ascii_hex_value(text.ptr[i]) < 0 || ascii_lower(text.ptr[i]) != text.ptr[i])
            return false;
    }
    return text.len == length;
}

EVP_MD_CTX *hash_begin(void)
{
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    if (digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) == 1)
        return digest;
    EVP_MD_CTX_free(digest);
    ERR_clear_error();
    return NULL;
}

void hash_add(EVP_MD_CTX *digest, struct slice bytes)
{
    int result = EVP_DigestUpdate(digest, bytes.ptr, bytes.len);
    INVARIANT(result == 1);
}

void hash_read(const EVP_MD_CTX *digest, char hash[HASH_TEXT_SIZE])
{
    uint8_t bytes[HASH_TEXT_SIZE / 2];
    EVP_MD_CTX *copy = xcheck(EVP_MD_CTX_new());
    bool ok = EVP_MD_CTX_copy_ex(copy, digest) == 1 && EVP_DigestFinal_ex(copy, bytes, NULL) == 1;
    INVARIANT(ok);
    EVP_MD_CTX_free(copy);
    hex_write(bytes, sizeof bytes, hash);
}

void hash_of(struct slice bytes, char hash[HASH_TEXT_SIZE])
{
    EVP_MD_CTX *digest = xcheck(hash_begin());
    hash_add(digest, bytes);
    hash_read(digest, hash);
    EVP_MD_CTX_free(digest);
}
