/* The decrypted secrets with their bindings. A keyring never changes, and threads share it. */
#pragma once

#include "common/db.h"
#include "common/json.h"

struct keyring;

/* Fails if a stored secret cannot be decrypted with the key file in `home`. With no secret stored
 * it needs no key, so removing them all is the way out when the key is lost.
 *
 * `declarations` is {SANDBOX: [credential, ...]}: the credential blocks of the approved kits, each
 * with `in_phase`. The supplies of `previous` carry over where their secrets are the same, with
 * what they have cached and any fetch that is under way. Either may be NULL. */
MUST_CHECK struct keyring *keyring_build(sqlite3 *db, const char *home, const json_t *declarations,
                                         const struct keyring *previous, struct error *err);

/* The stored secrets alone. */
MUST_CHECK static inline struct keyring *keyring_load(sqlite3 *db, const char *home,
                                                      struct error *err)
{
    return keyring_build(db, home, NULL, NULL, err);
}

struct keyring *keyring_ref(struct keyring *keyring);

/* The last reference wipes the values. Takes NULL. */
void keyring_unref(struct keyring *keyring);

/* Of stored secrets. */
size_t keyring_count(const struct keyring *keyring);

/* Whether one of a sandbox's credential blocks is for the service. `declared` may be NULL. */
bool keyring_declares(const json_t *declared, const char *service);
