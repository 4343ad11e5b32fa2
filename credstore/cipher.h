/* The home's key, and values encrypted under it with AES-256-GCM. */
#pragma once

#include "credstore/secret.h"

/* In the home. */
#define SECRET_KEY_FILE_NAME "secrets.key"

struct cipher {
    char *path; /* of the key file */
    uint8_t key[32];
};

/* The systemd credential wins over the key file, which is made only if `create`: when nothing is
 * stored. Zero `cipher` first, and close it whatever the result. */
MUST_CHECK bool cipher_open(struct cipher *cipher, const char *home, bool create,
                            struct error *err);
void cipher_close(struct cipher *cipher);

/* If the key is a systemd credential, notes that in the home, so that a process without it makes no
 * second key. */
MUST_CHECK bool cipher_mark_home(const char *home, struct error *err);

/* Appends a nonce, the ciphertext and a tag. */
MUST_CHECK bool cipher_seal(const struct cipher *cipher, const struct secret_terms *terms,
                            struct slice value, struct buf *sealed, struct error *err);

/* Appends the value to a buffer that should be a secret one. */
MUST_CHECK bool cipher_unseal(const struct cipher *cipher, const struct secret_row *row,
                              struct buf *value, struct error *err);
