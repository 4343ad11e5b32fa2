/* Putting secrets into requests. These calls run on the workers: they read an immutable keyring and
 * take memory only from the request's arena and from buffers. */
#pragma once

#include "common/fields.h"
#include "credstore/keyring.h"
#include "rules/host.h"

struct credential;

/* Whether a secret is bound there for this sandbox (NULL: for every sandbox), so that its
 * connections must be inspected. */
bool inject_is_bound(const struct keyring *keyring, const char *sandbox,
                     const struct destination *destination);

struct inject_request {
    const char *sandbox;
    const struct destination *destination;
    bool tls; /* it will travel over TLS verified for that host */
    struct slice method;
    struct fields *fields; /* rewritten in place */
    struct arena *arena;   /* holds the new values, and wipes them */
    struct slice target;
    bool observed;      /* only observe mode lets it through, so it gets no secret */
    bool seeks_token;   /* it asks a resource host for an OAuth token, so it gets no secret */
    int64_t since, now; /* when it began, and the time; monotonic */
};

/* What the record says of one secret. The strings live as long as the keyring, or the arena. */
struct injection {
    const char *name; /* NULL if none was injected and no sentinel was seen */
    bool injected;
    const char *reason; /* why a sentinel that was seen was not replaced */

    /* The same for each further secret that the request met, injected ones first. These live in the
     * request's arena. */
    struct injection *next;
};

/* A text that the response must not bring to the guest. It lives in the request's arena. */
struct hidden_text {
    struct slice text;
    struct hidden_text *next;
};

enum inject_status {
    INJECT_NO_MEMORY,
    INJECT_DONE,    /* only now may the request be sent */
    INJECT_DUE,     /* the culprit's supply must be fetched; then inject again, into a new copy */
    INJECT_FAILED,  /* the culprit's source failed */
    INJECT_REFUSED, /* the culprit is strict, and the request brings another credential */
};

struct inject_outcome {
    struct injection noted;
    const struct credential *culprit;
    const char *failure; /* with INJECT_FAILED */

    /* The values of the secrets that are bound to the host, whether or not this request got them,
     * and the base64 of the Basic credentials that it got. NULL if nothing is to be scrubbed. */
    struct hidden_text *hidden;
};

/* For a request that policy lets through. */
MUST_CHECK enum inject_status inject(const struct keyring *keyring,
                                     const struct inject_request *request,
                                     struct inject_outcome *outcome);
