/* Secrets at rest, in the home's SQLite store, as the operator manages them. Every call runs inside
 * the caller's transaction. `sandbox` is a name, which the caller has found to exist, or NULL for
 * global. A secret is described as docs/openapi.yaml gives Secret, never with its payload. */
#pragma once

#include "credstore/request.h"

/* For db_open. */
extern const char secret_store_migration_1[];

/* Returns the description, with "replaced": true or false. Within a scope, a custom secret with the
 * same placeholder or the same variable is the same secret: it takes the new value and terms, and
 * keeps its placeholder. The key file is made in `home` with the first secret. */
MUST_CHECK json_t *secret_store_put(sqlite3 *db, const char *home,
                                    const struct secret_request *request, int64_t now,
                                    struct error *err);

/* Whether the scope has a secret of that kind and name. */
MUST_CHECK bool secret_store_has(sqlite3 *db, const struct secret_terms *terms, bool *stored,
                                 struct error *err);

#define SECRET_KIND_BIT(kind) (1U << (kind))

/* The zeroed filter selects every row, bindings included. */
struct secret_filter {
    const char *placeholder;
    const char *sandbox; /* only that sandbox's own */
    bool global;         /* only the global ones */
    const char *name;    /* of a service or a registry */
    unsigned kinds;      /* SECRET_KIND_BITs; 0 for all */
};

/* Each returns an array of the descriptions of what the filter selects, and needs no key. Removing
 * by a placeholder that selects nothing is ERROR_NOT_FOUND. */
MUST_CHECK json_t *secret_store_list(sqlite3 *db, const struct secret_filter *filter,
                                     struct error *err);
MUST_CHECK json_t *secret_store_remove(sqlite3 *db, const struct secret_filter *filter,
                                       struct error *err);
