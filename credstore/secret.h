/* One custom secret and its row in the store, for the files of this module. */
#pragma once

#include "common/db.h"
#include "common/json.h"

/* In order of precedence. A kit's credential counts as a service's, and comes first. */
enum secret_kind {
    SECRET_CUSTOM,
    SECRET_SERVICE,
    SECRET_OAUTH,
    SECRET_REGISTRY,
};

/* When a secret that sets a whole field does so. */
enum secret_mode {
    MODE_ALWAYS,
    MODE_SENTINEL, /* only where the field holds its sentinel */
    MODE_STRICT,   /* always, and a request that brings another credential is refused */
};

/* The sentinel of every service but GitHub's. */
#define SECRET_SHARED_SENTINEL "proxy-managed"

/* A shorter value would be masked all over an innocent response. */
#define SECRET_SCRUBBED_LENGTH 8

/* All that decides where a value goes. The value is encrypted with these as associated data, so
 * editing a row cannot send it elsewhere. */
struct secret_terms {
    const char *sandbox; /* NULL for a global secret */
    const char *placeholder;
    const char *hosts;           /* canonical resources, with HOST_SEPARATOR between them */
    const char *env;             /* this and the next two may be NULL */
    const char *header, *format; /* a format needs a header */
};

#define HOST_SEPARATOR ' '
#define FORMAT_SLOT "%s"

#define SECRET_COLUMNS "sandbox, placeholder, hosts, env, header, format, sealed, updated_at"

struct secret_row {
    struct secret_terms terms;
    struct slice sealed;
    int64_t updated_at;
};

/* Borrows from a row of SECRET_COLUMNS. */
struct secret_row secret_row_read(sqlite3_stmt *row);

static inline const char *secret_name(const struct secret_terms *terms)
{
    return terms->env ? terms->env : terms->placeholder;
}

/* What `secret set-custom` asks for. */
struct secret_request {
    struct secret_terms terms; /* the placeholder is still a template, or NULL */
    struct slice value;
    struct buf hosts; /* owns terms.hosts */
};

/* Checks everything that needs no store. Borrows from `json`. Free `hosts` whatever the result. */
MUST_CHECK bool secret_request_read(const json_t *json, struct secret_request *request,
                                    struct error *err);

/* Appends the template, or the default for NULL, with each {rand} filled in. */
void placeholder_generate(struct buf *out, const char *template);
bool placeholder_fits_template(const char *placeholder, const char *template);
