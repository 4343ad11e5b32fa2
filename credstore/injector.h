/* The state of one call of `inject`, for the files that share its work. */
#pragma once

#include "credstore/objection.h"

#define BASIC_SCHEME SLICE("Basic ")

/* A secret that is bound to the destination. */
struct candidate {
    const struct credential *credential;
    const char *objection; /* to this request, or NULL */
    enum supply_state state;
    struct supply_view view;
    bool answered; /* the request brings its sentinel */
    struct candidate *next;
};

/* A field as the guest sent it. */
struct carrier {
    struct field *field; /* NULL if the guest sent none */
    struct slice basic;  /* "user:password", if it holds Basic credentials */
};

/* A field that a secret is to go into. */
struct claim {
    struct candidate *candidate;
    struct slice name;
    struct carrier carrier;
    struct slice value;
    struct claim *next;
};

struct injector {
    const struct inject_request *request;
    struct inject_outcome *outcome;
    const struct credential *credentials;
    struct candidate *candidates;
    struct claim *claims, **claims_end;
    struct injection *notes;
    size_t replacements;
};

static inline bool holds_sentinel(struct slice text, const struct credential *credential)
{
    return credential->placeholder.len && text.len >= credential->placeholder.len &&
           slice_find(text, credential->placeholder) != SIZE_MAX;
}

/* Each of these is false when memory has run out. */

/* Notes that a secret was injected or, given a reason, that one of its sentinels was left. */
MUST_CHECK bool injector_note(struct injector *injector, const char *name, const char *reason);

/* Has a text in the request's arena kept from the guest, unless the credential says otherwise. */
MUST_CHECK bool injector_hide(struct injector *injector, const struct credential *credential,
                              struct slice text);

/* Puts the values into the claimed fields. */
MUST_CHECK bool injector_write_fields(struct injector *injector);
