/* A token endpoint's whole reply: taking the tokens out of it, and making it fit for the guest. */
#pragma once

#include "credstore/inject.h"
#include "credstore/oauth.h"

struct oauth_reply {
    unsigned status;
    struct fields fields; /* in the arena, bytes and all, and rewritten there */
    struct buf body;      /* rewritten */
    struct hidden_text *hidden;

    /* What it held. The tokens live in the arena, and `access` is empty if it granted none. */
    struct slice access, refresh;
    int64_t lifetime;   /* negative if it gave none */
    bool invalid_grant; /* RFC 6749 §5.2 */
};

/* Adds a copy of a text that the guest must not see. False when memory has run out. */
MUST_CHECK bool oauth_reply_hide(struct oauth_reply *reply, struct arena *arena, struct slice text);

/* Puts the sentinels in place of the tokens, and masks them and the hidden texts everywhere else.
 * Returns why the guest may not have the reply, or NULL. */
MUST_CHECK const char *oauth_reply_disarm(struct oauth_reply *reply, const struct oauth *oauth,
                                          struct arena *arena);

/* The login that a reply with tokens makes, at that wall time. Its `client` is left empty. */
struct oauth_login oauth_reply_login(const struct oauth_reply *reply, int64_t now);
