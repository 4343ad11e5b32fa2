/* The inside of a keyring: each way in which a secret may be sent. */
#pragma once

#include "credstore/binding.h"
#include "credstore/keyring.h"
#include "credstore/secret.h"
#include "credstore/supply.h"

/* A secret has one of these for each field that it sets, and they share its `name` and `supply`. */
struct credential {
    enum secret_kind kind;
    struct slice name;        /* has a terminator */
    struct slice placeholder; /* has one too; empty for a registry's login */
    struct supply *supply;

    struct slice header; /* the one field that it may go in; empty for any */
    /* With either of these two it sets that whole field. Otherwise it replaces its placeholder. */
    struct slice format;   /* holds FORMAT_SLOT once */
    struct slice username; /* for Basic credentials */
    enum secret_mode mode;

    struct binding binding;
    struct slice path; /* a pattern that every reading of the path must match; empty for any */
    bool allow_cleartext;
    bool no_scrub;

    const struct oauth *oauth; /* with SECRET_OAUTH, whose binding is its resource hosts */
    struct credential *next;
};

static inline bool credential_sets_field(const struct credential *credential)
{
    return credential->format.len || credential->username.len;
}

/* The list that serves a sandbox, in order of precedence: its own before the global ones; then
 * custom, kit, service, OAuth and registry; then oldest first. */
const struct credential *keyring_credentials(const struct keyring *keyring, const char *sandbox);
