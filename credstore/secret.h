/* The kinds of secret, and the terms on which one is stored. */
#pragma once

#include "common/db.h"
#include "common/json.h"
#include "credstore/supply.h"

/* In order of precedence. A kit's credential counts as a service's, and comes first. */
enum secret_kind {
    SECRET_CUSTOM,
    SECRET_SERVICE,
    SECRET_OAUTH,
    SECRET_REGISTRY,
    SECRET_BINDING, /* no credential: the further hosts that the operator approved for a service */
    SECRET_OAUTH_BINDING, /* the same, but for its logins alone */
};

static inline bool secret_is_binding(enum secret_kind kind)
{
    return kind == SECRET_BINDING || kind == SECRET_OAUTH_BINDING;
}

/* When a secret that sets a whole field does so. */
enum secret_mode {
    MODE_ALWAYS,
    MODE_SENTINEL, /* only where the field holds its sentinel */
    MODE_STRICT,   /* always, and a request that brings another credential is refused */
};

/* The sentinel of every service but GitHub's. */
#define SECRET_SHARED_SENTINEL "proxy-managed"

/* How a custom secret's placeholder starts by default. */
#define SECRET_PLACEHOLDER_PREFIX "sbx-cs-"

/* A shorter value would be masked all over an innocent response. */
#define SECRET_SCRUBBED_LENGTH 8

/* All that decides where a value goes. The payload is encrypted with these as associated data, so
 * editing a row cannot send it elsewhere, nor turn a value into a command. A text that a kind does
 * not use is NULL. Within a scope, a kind has one row for each name, or for each placeholder. */
struct secret_terms {
    enum secret_kind kind;
    const char *sandbox; /* NULL for a global secret; never for OAuth, always for a binding */
    const char *name;    /* the service, or the registry's host; NULL for a custom secret */

    /* Canonical resources, with HOST_SEPARATOR between them: a custom secret's, a registry's own,
     * OAuth's resource hosts, or those that a binding approves. NULL for a service. */
    const char *hosts;

    const char *placeholder;     /* a custom secret's, as are the next four, which may be NULL */
    const char *env, *path;      /* the path is a pattern */
    const char *header, *format; /* a format needs a header */

    const char *username; /* a registry's */
    const char
        *auth_endpoint; /* the URL of OAuth's token endpoint, or a registry's if it has one */

    enum secret_mode mode;
    enum source_kind source; /* what the payload is; with SOURCE_OAUTH it is JSON */
    int64_t refresh;         /* how long a command's or a reference's output is kept */
    bool allow_cleartext;
    bool no_scrub;
};

#define HOST_SEPARATOR ' '
#define FORMAT_SLOT "%s"

struct secret_row {
    struct secret_terms terms;
    struct slice sealed; /* differs after every write, so it tells whether a row has changed */
    int64_t updated_at;
};

static inline const char *secret_name(const struct secret_terms *terms)
{
    if (terms->name)
        return terms->name;
    return terms->env ? terms->env : terms->placeholder;
}
