/* The Ed25519 key that signs a home's seals, or its public half. Keys are PEM files. */
#pragma once

#include <openssl/types.h>

#include "audit/hash.h"
#include "common/buf.h"
#include "common/error.h"

/* In the home. */
#define AUDIT_KEY_FILE "audit.key"

/* Each is lower-case hexadecimal with a terminator. */
#define KEY_ID_SIZE 17
#define SIGNATURE_TEXT_SIZE 129

struct audit_key {
    EVP_PKEY *pair;
    char id[KEY_ID_SIZE];
};

/* A missing file is ERROR_NOT_FOUND. */
MUST_CHECK bool audit_key_read(struct audit_key *key, const char *path, bool private,
                               struct error *err);
/* The first key in `pem`. `path` is for the error. */
MUST_CHECK bool audit_key_parse(struct audit_key *key, struct slice pem, const char *path,
                                bool private, struct error *err);
void audit_key_release(struct audit_key *key);

void audit_key_append_public(const struct audit_key *key, struct buf *pem);

MUST_CHECK bool audit_key_sign(const struct audit_key *key, struct slice message,
                               char signature[SIGNATURE_TEXT_SIZE], struct error *err);
bool audit_key_has_signed(const struct audit_key *key, struct slice message,
                          struct slice signature);
