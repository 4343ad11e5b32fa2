/* Files of key material, which are made once and never replaced. */
#pragma once

#include <openssl/types.h>

#include "common/buf.h"
#include "common/error.h"
#include "common/slice.h"

/* Makes the file with mode 0600, whole or not at all. If one is there already, perhaps from a
 * process that raced this one, it stays and that is a success: read the file to learn who won. */
MUST_CHECK bool key_file_create(const char *path, struct slice bytes, struct error *err);

/* The same with a new Ed25519 key in PEM. */
MUST_CHECK bool key_file_create_ed25519(const char *path, struct error *err);

/* A missing file is ERROR_NOT_FOUND. `mend` ends the message for one that holds something else. */
MUST_CHECK EVP_PKEY *key_file_read_ed25519(const char *path, bool private, const char *mend,
                                           struct error *err);

/* The first key in `pem`, which came from `path`. */
MUST_CHECK EVP_PKEY *key_parse_ed25519(struct slice pem, const char *path, bool private,
                                       const char *mend, struct error *err);

void key_append_public_pem(const EVP_PKEY *key, struct buf *pem);
