#include "proxyd/control/sandbox_store.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/buf.h"
#include "common/text.h"

const char sandbox_store_migration_1[] =
    "CREATE TABLE sandboxes ("
    "  name TEXT PRIMARY KEY,"
    "  uid TEXT NOT NULL UNIQUE,"
    "  listener TEXT,"
    "  sources TEXT NOT NULL DEFAULT ''," /* CIDRs, with commas */
    "  token_hash BLOB UNIQUE,"
    "  labels TEXT NOT NULL DEFAULT '{}',"
    "  created_at INTEGER NOT NULL);"
    /* The uid is a version 4 UUID, like those of random_uuid. */
    "INSERT INTO sandboxes (name, uid, created_at) VALUES ('" SANDBOX_DEFAULT "',"
    "  lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' ||"
    "        substr(hex(randomblob(2)), 2) || '-' || substr('89ab', 1 + (random() & 3), 1) ||"
    "        substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6))),"
    "  strftime('%s', 'now') * 1000000);";

const char sandbox_store_migration_2[] =
    "ALTER TABLE sandboxes ADD COLUMN temporary INTEGER NOT NULL DEFAULT 0;";

const char sandbox_store_migration_3[] =
    "ALTER TABLE sandboxes ADD COLUMN installing INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN observe INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN profile TEXT NOT NULL DEFAULT '';";

#define COLUMNS                                                                                    \
    "name, uid, listener, sources, token_hash, labels, created_at, temporary, installing, "        \
    "observe, profile"
#define VALUES "?, ?, ?, CAST(? AS TEXT), ?, ?, ?, ?, ?, ?, ?"

enum {
    COLUMN_NAME,
    COLUMN_UID,
    COLUMN_LISTENER,
    COLUMN_SOURCES,
    COLUMN_TOKEN_HASH,
    COLUMN_LABELS,
    COLUMN_CREATED_AT,
    COLUMN_TEMPORARY,
    COLUMN_INSTALLING,
    COLUMN_OBSERVE,
    COLUMN_PROFILE,
};

struct loaded {
    struct sandbox **items;
    size_t count;
};

static bool read_sources(struct slice text, struct cidr_list *sources, struct error *err)
{
    for (struct slice item; text.len && slice_next(&text, ',', &item); sources->count++) {
        sources->items = xgrow(sources->items, sources->count, sizeof *sources->items);
        if (!cidr_parse(item, &sources->items[sources->count], err))
            return false;
    }
    return true;
}

static bool read_columns(sqlite3_stmt *row, struct sandbox *sandbox, struct error *err)
{
    struct slice listener = db_column_bytes(row, COLUMN_LISTENER);
    struct slice hash = db_column_bytes(row, COLUMN_TOKEN_HASH);
    sandbox->has_listener = listener.len > 0;
    sandbox->has_token = hash.len > 0;
    sandbox->labels = xslicedup(db_column_bytes(row, COLUMN_LABELS));
    sandbox->created_at = sqlite3_column_int64(row, COLUMN_CREATED_AT);
    sandbox->temporary = sqlite3_column_int(row, COLUMN_TEMPORARY);
    sandbox->installing = sqlite3_column_int(row, COLUMN_INSTALLING);
    sandbox->observe = sqlite3_column_int(row, COLUMN_OBSERVE);
    if (!slice_to_string(db_column_bytes(row, COLUMN_NAME), sandbox->name, sizeof sandbox->name) ||
        !slice_to_string(db_column_bytes(row, COLUMN_UID), sandbox->uid, sizeof sandbox->uid) ||
        !slice_to_string(db_column_bytes(row, COLUMN_PROFILE), sandbox->profile,
                         sizeof sandbox->profile) ||
        (sandbox->has_token && hash.len != sizeof sandbox->token_hash))
        return FAIL(err, ERROR_INTERNAL, "a column has the wrong length");
    if (sandbox->has_token)
        memcpy(sandbox->token_hash, hash.ptr, hash.len);
    return (!sandbox->has_listener || endpoint_parse(listener, &sandbox->listener, err)) &&
           read_sources(db_column_bytes(row, COLUMN_SOURCES), &sandbox->sources, err);
}

static bool read_sandbox(sqlite3_stmt *row, void *context, struct error *err)
{
    struct loaded *loaded = context;
    struct sandbox *sandbox = sandbox_new();
    loaded->items = xgrow(loaded->items, loaded->count, sizeof(struct sandbox *));
    loaded->items[loaded->count++] = sandbox;
    return read_columns(row, sandbox, err) || FAIL_PREFIX(err, "the stored sandbox '%s' is damaged",
                                                          SHOWN(db_column_bytes(row, COLUMN_NAME)));
}

struct sandbox_directory *sandbox_store_load(sqlite3 *db, struct error *err)
{
    struct loaded loaded = {0};
    struct sandbox_directory *directory = NULL;
    if (db_query(db, "SELECT " COLUMNS " FROM sandboxes ORDER BY rowid", NULL, read_sandbox,
                 &loaded, err))
        directory = sandbox_directory_new(loaded.items, loaded.count);
    for (size_t i = 0; i < loaded.count; i++)
        sandbox_unref(loaded.items[i]);
    free(loaded.items);
    return directory;
}

static bool write_row(sqlite3 *db, const char *sql, const struct sandbox *sandbox,
                      struct error *err)
{
    char listener[ENDPOINT_TEXT_SIZE];
    char source[CIDR_TEXT_SIZE];
    AUTO_BUF struct buf sources = {0};
    for (size_t i = 0; i < sandbox->sources.count; i++)
        buf_printf(&sources, "%s%s", i ? "," : "", cidr_format(&sandbox->sources.items[i], source));
    if (sources.failed)
        return FAIL(err, ERROR_INTERNAL, "out of memory");
    struct slice hash = {(const char *)sandbox->token_hash, sizeof sandbox->token_hash};
    return db_run(
        db, sql,
        DB_ARGS(
            db_text(sandbox->name), db_text(sandbox->uid),
            db_text(sandbox->has_listener ? endpoint_format(&sandbox->listener, listener) : NULL),
            db_blob(buf_slice(&sources)), sandbox->has_token ? db_blob(hash) : db_text(NULL),
            db_text(sandbox->labels), db_integer(sandbox->created_at),
            db_integer(sandbox->temporary), db_integer(sandbox->installing),
            db_integer(sandbox->observe), db_text(sandbox->profile)),
        err);
}

bool sandbox_store_add(sqlite3 *db, const struct sandbox *sandbox, struct error *err)
{
    return write_row(db, "INSERT INTO sandboxes (" COLUMNS ") VALUES (" VALUES ")", sandbox, err);
}

bool sandbox_store_update(sqlite3 *db, const struct sandbox *sandbox, struct error *err)
{
    return write_row(db, "UPDATE sandboxes SET (" COLUMNS ") = (" VALUES ") WHERE name = ?1",
                     sandbox, err);
}

bool sandbox_store_set(sqlite3 *db, const char *name, bool installing, bool observe,
                       struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET installing = ?, observe = ? WHERE name = ?",
                  DB_ARGS(db_integer(installing), db_integer(observe), db_text(name)), err);
}

bool sandbox_store_remove(sqlite3 *db, const struct sandbox *sandbox, struct error *err)
{
    return db_run(db, "DELETE FROM sandboxes WHERE name = ?", DB_ARGS(db_text(sandbox->name)), err);
}
