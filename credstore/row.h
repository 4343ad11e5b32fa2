/* The rows of the secrets table, of every kind, sealed under the home's key. Every call runs inside
 * the caller's transaction. */
#pragma once

#include "credstore/secret.h"

/* All is borrowed until it returns. `payload` is the value, the command, the reference or OAuth's
 * JSON, and means nothing for a binding. Returning false, with `err` filled, fails the walk. */
typedef bool secret_row_fn(const struct secret_row *row, struct slice payload, void *context,
                           struct error *err);

/* Decrypts every row, and fails at one that the key does not open. Bindings come first; then the
 * global secrets; then each sandbox's. Within a scope the order is the reverse of precedence: the
 * last kind first, and the newest first. With no row it needs no key. */
MUST_CHECK bool secret_rows_walk(sqlite3 *db, const char *home, secret_row_fn *visit, void *context,
                                 struct error *err);

/* Adds the row, or replaces the one of that kind, scope, and name or placeholder, which keeps its
 * place in the order. The payload is not empty. The key file is made with the first row; a key that
 * does not open the stored rows is an error, and nothing is written. */
MUST_CHECK bool secret_row_put(sqlite3 *db, const char *home, const struct secret_terms *terms,
                               struct slice payload, int64_t now, struct error *err);

/* Removes the row that secret_row_put would replace, if there is one. It needs no key. */
MUST_CHECK bool secret_row_remove(sqlite3 *db, const struct secret_terms *terms, struct error *err);

#define SECRET_COLUMNS                                                                             \
    "kind, sandbox, name, placeholder, hosts, env, path, header, format, username, "               \
    "auth_endpoint, mode, source, refresh, allow_cleartext, no_scrub, sealed, updated_at"

/* Borrows from a row of SECRET_COLUMNS. Nothing in it has been authenticated. */
struct secret_row secret_row_read(sqlite3_stmt *row);
