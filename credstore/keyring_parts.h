/* What the files that build a keyring share. keyring_secrets.c turns rows into held secrets, and
 * keyring_credentials.c turns those, the service table and kits into credentials. */
#pragma once

#include <stdatomic.h>

#include "common/table.h"
#include "credstore/credential.h"
#include "credstore/oauth.h"

/* A stored row, or an OAuth login that has yet to happen. */
struct held {
    struct table_entry entry;
    struct secret_terms terms;
    struct slice name;
    struct slice sealed;   /* empty if there is no row */
    struct supply *supply; /* NULL for a binding */
    struct held *next;     /* in its scope, in order of precedence */
};

struct scope {
    struct table_entry entry; /* its key is the sandbox's name, with a terminator */
    struct held *secrets;
    struct credential *credentials; /* a sandbox's list may end in the global one */
};

/* Owns the memory that a credential and its copies point to. */
struct original {
    struct credential credential;
    struct oauth oauth;
    struct original *next;
};

struct keyring {
    atomic_size_t references;
    struct arena arena; /* holds all of the above and their texts */
    struct table held;
    struct scope global;
    struct table sandboxes; /* those that have a secret or a kit's credential */
    struct original *originals;
    size_t count;
};

struct builder {
    struct keyring *keyring;
    const struct keyring *previous; /* may be NULL */
    struct credential **end;        /* of the list that is being made */
    struct error *err;
};

/* keyring.c */

/* Finds or adds it. NULL is the global scope. */
struct scope *keyring_scope(struct keyring *keyring, const char *sandbox);

/* keyring_secrets.c */

MUST_CHECK bool keyring_hold_rows(struct builder *builder, sqlite3 *db, const char *home);

/* A service's secret or binding in exactly that scope, or NULL. */
const struct held *keyring_find(const struct keyring *keyring, enum secret_kind kind,
                                const char *sandbox, const char *service);

/* The login that is stored under these terms, or else one with an empty supply. */
const struct held *keyring_hold_login(struct builder *builder, const char *sandbox,
                                      const char *service, const struct oauth *oauth);

/* keyring_credentials.c. Each appends to the builder's list. */

MUST_CHECK bool keyring_add_secret(struct builder *builder, const struct held *secret);
MUST_CHECK bool keyring_add_kit_key(struct builder *builder, const char *sandbox,
                                    const json_t *block);
MUST_CHECK bool keyring_add_kit_login(struct builder *builder, const char *sandbox,
                                      const json_t *block);
