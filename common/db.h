/* The SQLite handle, its migrations, and statements with typed arguments. One thread at a time. */
#pragma once

#include <sqlite3.h>

#include "common/error.h"
#include "common/slice.h"

/* Opens or creates the store, with mode 0600, and runs the migrations that it lacks in one
 * transaction. Its schema version is the number of migrations that it has had, so the list may only
 * ever be appended to. A store with a higher version is refused, untouched. */
MUST_CHECK sqlite3 *db_open(const char *path, const char *const *migrations, size_t count,
                            struct error *err);
void db_close(sqlite3 *db);

/* The store as db_open would leave it, for reading. It is never written: one that is missing or
 * lacks migrations is made up in memory. */
MUST_CHECK sqlite3 *db_preview(const char *path, const char *const *migrations, size_t count,
                               struct error *err);

/* Fails if a newer release has migrated the store since it was opened. */
MUST_CHECK bool db_check_version(sqlite3 *db, size_t count, struct error *err);

/* Closes a store that was refused, without folding its log into it. */
void db_abandon(sqlite3 *db);

struct db_value {
    int type; /* SQLITE_TEXT and so on; 0 ends a list */
    int64_t integer;
    struct slice bytes; /* borrowed while the statement lives */
};

/* NULL becomes SQL's NULL. */
static inline struct db_value db_text(const char *text)
{
    return (struct db_value){.type = text ? SQLITE_TEXT : SQLITE_NULL, .bytes = slice_of(text)};
}

static inline struct db_value db_blob(struct slice bytes)
{
    return (struct db_value){.type = SQLITE_BLOB, .bytes = bytes};
}

static inline struct db_value db_integer(int64_t integer)
{
    return (struct db_value){.type = SQLITE_INTEGER, .integer = integer};
}

#define DB_ARGS(...) ((const struct db_value[]){__VA_ARGS__, {0}})

/* Called for each row. Returning false, with `err` filled, stops the query and fails it. */
typedef bool db_row_fn(sqlite3_stmt *row, void *context, struct error *err);

/* Each runs one statement. `args` is DB_ARGS(...) or NULL. */
MUST_CHECK bool db_query(sqlite3 *db, const char *sql, const struct db_value *args,
                         db_row_fn *on_row, void *context, struct error *err);
MUST_CHECK bool db_run(sqlite3 *db, const char *sql, const struct db_value *args,
                       struct error *err);

/* The first column of the last row. `*value` is left alone if there is no row. */
MUST_CHECK bool db_query_integer(sqlite3 *db, const char *sql, const struct db_value *args,
                                 int64_t *value, struct error *err);

/* Valid until the callback returns. The text is NULL for SQL's NULL. */
const char *db_column_text(sqlite3_stmt *row, int column);
struct slice db_column_bytes(sqlite3_stmt *row, int column);

/* A commit is on disk when it returns. One that fails has been rolled back. */
MUST_CHECK bool db_begin(sqlite3 *db, struct error *err);
MUST_CHECK bool db_commit(sqlite3 *db, struct error *err);
void db_rollback(sqlite3 *db);
