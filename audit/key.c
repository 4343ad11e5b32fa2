#include "audit/key.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "common/alloc.h"
#include "common/hex.h"
#include "common/key_file.h"

enum {
    PUBLIC_KEY_SIZE = 32,
    SIGNATURE_SIZE = 64,
};

static const char *mend_for(bool private)
{
    return private ? "restore it from a backup"
                   : "give a file with what `policyctl audit key` prints";
}

static bool adopt(struct audit_key *key, EVP_PKEY *pair)
{
    uint8_t raw[PUBLIC_KEY_SIZE];
    size_t length = sizeof raw;
    char hash[HASH_TEXT_SIZE];
    key->pair = pair;
    if (!key->pair)
        return false;
    int result = EVP_PKEY_get_raw_public_key(key->pair, raw, &length);
    INVARIANT(result == 1);
    hash_of((struct slice){(const char *)raw, length}, hash);
    return slice_to_string((struct slice){hash, KEY_ID_SIZE - 1}, key->id, sizeof key->id);
}

bool audit_key_read(struct audit_key *key, const char *path, bool private, struct error *err)
{
    return adopt(key, key_file_read_ed25519(path, private, mend_for(private), err));
}

bool audit_key_parse(struct audit_key *key, struct slice pem, const char *path, bool private,
                     struct error *err)
{
    return adopt(key, key_parse_ed25519(pem, path, private, mend_for(private), err));
}

void audit_key_release(struct audit_key *key)
{
    EVP_PKEY_free(key->pair);
    key->pair = NULL;
}

void audit_key_append_public(const struct audit_key *key, struct buf *pem)
{
    key_append_public_pem(key->pair, pem);
}

bool audit_key_sign(const struct audit_key *key, struct slice message,
                    char signature[SIGNATURE_TEXT_SIZE], struct error *err)
{
    uint8_t bytes[SIGNATURE_SIZE];
    size_t length = sizeof bytes;
    EVP_MD_CTX *context = xcheck(EVP_MD_CTX_new());
    bool ok =
        EVP_DigestSignInit(context, NULL, NULL, NULL, key->pair) == 1 &&
        EVP_DigestSign(context, bytes, &length, (const uint8_t *)message.ptr, message.len) == 1;
    EVP_MD_CTX_free(context);
    if (!ok)
        return FAIL_OPENSSL(err, "cannot sign a seal");
    hex_write(bytes, sizeof bytes, signature);
    return true;
}

bool audit_key_has_signed(const struct audit_key *key, struct slice message, struct slice signature)
{
    uint8_t bytes[SIGNATURE_SIZE];
    if (!hash_is_text(signature, 2 * sizeof bytes))
        return false;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(ascii_hex_value(signature.ptr[2 * i]) * 16 +
                             ascii_hex_value(signature.ptr[2 * i + 1]));
    EVP_MD_CTX *context = xcheck(EVP_MD_CTX_new());
    bool ok = EVP_DigestVerifyInit(context, NULL, NULL, NULL, key->pair) == 1 &&
              EVP_DigestVerify(context, bytes, sizeof bytes, (const uint8_t *)message.ptr,
                               message.len) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return ok;
}
