/* A kit's `oauth` block, as a keyring holds it, and the login that is stored for it. */
#pragma once

#include "credstore/binding.h"
#include "credstore/supply.h"

/* Its strings have terminators. */
struct oauth {
    struct binding token_host;
    const char *token_path; /* literal; NULL if the kit names none */

    /* The terms that a login is stored under, beside its sandbox and service. */
    const char *endpoint; /* the token host, then its path */
    const char *hosts;    /* the resource hosts as binding_parse reads them; may be empty */

    const char *access_sentinel, *refresh_sentinel;
    const char *access_field, *refresh_field, *expiry_field; /* in a token reply */
};

/* Whether the proxy has a part in this block's flow: it has a token endpoint and no passthrough.
 * `block` may be NULL. */
bool oauth_is_managed(const json_t *block);

/* Reads a managed block, with its strings in the arena. Free it whatever the result. */
MUST_CHECK bool oauth_read(const json_t *block, const char *service, struct arena *arena,
                           struct oauth *oauth, struct error *err);
void oauth_free(struct oauth *oauth);

struct oauth_login {
    struct slice access, refresh;
    struct slice client;        /* how to ask for a refresh; see oauth_request.h */
    int64_t due_at, expires_at; /* wall times; 0 if the token does not expire */
};

/* Appends the form that is sealed in the store. False when memory has run out. */
MUST_CHECK bool oauth_login_write(const struct oauth_login *login, struct buf *payload);

/* Puts a login in that form into a supply. */
MUST_CHECK bool oauth_fill_supply(struct supply *supply, struct slice payload, struct error *err);
