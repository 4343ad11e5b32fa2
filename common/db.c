#include "common/db.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/store_advice.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
    MOST_KEPT_STATEMENTS = 128,
};

static const char *mend_for(int code)
{
    switch (code) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* our statements are fixed, so it is the schema that is wrong */
        return "; " STORE_MEND_ADVICE;
    case SQLITE_FULL:
        return "; make room on its disk";
    case SQLITE_READONLY:
    case SQLITE_IOERR:
        return "; check that its disk is sound, writable and not full";
    default:
        return "";
    }
}

static bool fail_undone(sqlite3 *db, struct error *err)
{
    return FAIL(err, ERROR_INTERNAL, "the store %s undid the change after an error; repeat it",
                sqlite3_db_filename(db, "main"));
}

static bool fail_sqlite(sqlite3 *db, struct error *err)
{
    if (sqlite3_extended_errcode(db) == SQLITE_CONSTRAINT_COMMITHOOK)
        return fail_undone(db, err);
    return FAIL(err, ERROR_INTERNAL, "the store %s: %s%s", sqlite3_db_filename(db, "main"),
                sqlite3_errmsg(db), mend_for(sqlite3_errcode(db)));
}

static bool run_script(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK || fail_sqlite(db, err);
}

static int bind_value(sqlite3_stmt *statement, int index, const struct db_value *value)
{
    const char *bytes = value->bytes.ptr ? value->bytes.ptr : "";
    switch (value->type) {
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, index, bytes, value->bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, index, bytes, value->bytes.len, SQLITE_STATIC);
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

/* Compiling a statement costs more than running it, so the handle keeps those that it has run. A
 * busy one belongs to a query further up the stack. */
static sqlite3_stmt *find_kept(sqlite3 *db, const char *sql, bool *room)
{
    size_t count = 0;
    for (sqlite3_stmt *kept = NULL; (kept = sqlite3_next_stmt(db, kept)); count++) {
        if (strcmp(sqlite3_sql(kept), sql) == 0 && !sqlite3_stmt_busy(kept))
            return kept;
    }
    *room = count < MOST_KEPT_STATEMENTS;
    return NULL;
}

bool db_query(sqlite3 *db, const char *sql, const struct db_value *args, db_row_fn *on_row,
              void *context, struct error *err)
{
    bool keep = true;
    sqlite3_stmt *statement = find_kept(db, sql, &keep);
    int result = statement ? SQLITE_OK : sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    for (int i = 0; result == SQLITE_OK && args && args[i].type; i++)
        result = bind_value(statement, i + 1, &args[i]);
    bool ok = true;
    while (ok && (result == SQLITE_OK || result == SQLITE_ROW)) {
        result = sqlite3_step(statement);
        if (result == SQLITE_ROW && on_row)
            ok = on_row(statement, context, err);
    }
    ok = ok && (result == SQLITE_DONE || fail_sqlite(db, err));
    if (statement && keep) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
    } else {
        sqlite3_finalize(statement);
    }
    return ok;
}

bool db_run(sqlite3 *db, const char *sql, const struct db_value *args, struct error *err)
{
    return db_query(db, sql, args, NULL, NULL, err);
}

static bool read_integer(sqlite3_stmt *row, void *value, struct error *err)
{
    (void)err;
    *(int64_t *)value = sqlite3_column_int64(row, 0);
    return true;
}

bool db_query_integer(sqlite3 *db, const char *sql, const struct db_value *args, int64_t *value,
                      struct error *err)
{
    return db_query(db, sql, args, read_integer, value, err);
}

const char *db_column_text(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return NULL;
    return xcheck((void *)sqlite3_column_text(row, column)); /* else no memory would read as NULL */
}

struct slice db_column_bytes(sqlite3_stmt *row, int column)
{
    const char *bytes = sqlite3_column_blob(row, column);
    return (struct slice){bytes, (size_t)sqlite3_column_bytes(row, column)};
}

/* An error, even in a query, may end the transaction. Each later statement would then commit. */
static int refuse_commit(void *unused)
{
    (void)unused;
    return 1;
}

bool db_begin(sqlite3 *db, struct error *err)
{
    if (!run_script(db, "BEGIN IMMEDIATE", err))
        return false;
    sqlite3_commit_hook(db, refuse_commit, NULL);
    return true;
}

/* A commit that failed to sync is still whole in the log, where recovery would find it. Any write
 * overwrites it, unless the log's header must be synced first, and such a log can be emptied. */
static void spoil_failed_commit(sqlite3 *db)
{
    (void)sqlite3_exec(db, "PRAGMA application_id = 0", NULL, NULL, NULL);
    (void)sqlite3_exec(db, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL);
}

bool db_commit(sqlite3 *db, struct error *err)
{
    sqlite3_commit_hook(db, NULL, NULL);
    if (sqlite3_get_autocommit(db))
        return fail_undone(db, err);
    if (run_script(db, "COMMIT", err))
        return true;
    db_rollback(db);
    spoil_failed_commit(db);
    return false;
}

void db_rollback(sqlite3 *db)
{
    sqlite3_commit_hook(db, NULL, NULL);
    if (!sqlite3_get_autocommit(db))
        (void)sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
}

static bool read_version(sqlite3 *db, size_t newest, size_t *version, struct error *err)
{
    int64_t found = 0;
    if (!db_query_integer(db, "PRAGMA user_version", NULL, &found, err))
        return false;
    *version = (size_t)found;
    return (found >= 0 && *version <= newest) ||
           FAIL(err, ERROR_CONFLICT,
                "the store %s was written by a newer release (schema %lld, and this one reads "
                "up to %zu); upgrade Postern",
                sqlite3_db_filename(db, "main"), (long long)found, newest);
}

/* The version is read again, since another process may have migrated the store meanwhile. */
static bool migrate(sqlite3 *db, const char *const *migrations, size_t count, struct error *err)
{
    AUTO_FREE char *set_version = xformat("PRAGMA user_version = %zu", count);
    size_t version = 0;
    bool ok = db_begin(db, err) && read_version(db, count, &version, err);
    for (size_t i = version; ok && i < count; i++)
        ok = run_script(db, migrations[i], err);
    if (ok && run_script(db, set_version, err))
        return db_commit(db, err);
    db_rollback(db);
    return false;
}

static bool prepare(sqlite3 *db, const char *const *migrations, size_t count, struct error *err)
{
    size_t version = 0;
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (!read_version(db, count, &version, err))
        return false;
    /* A large change that spilled its pages would read and write each of them many times. */
    return run_script(db,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                      "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
                      "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -65536;"
                      "PRAGMA cache_spill = OFF",
                      err) &&
           (version == count || migrate(db, migrations, count, err));
}

/* SQLite refuses a longer path without saying why. It leaves room to name its side files. */
static bool check_length(const char *path, struct error *err)
{
    const sqlite3_vfs *files = xcheck(sqlite3_vfs_find(NULL));
    size_t longest = (size_t)files->mxPathname - strlen("-journal");
    return strlen(path) <= longest ||
           FAIL_INVALID(err, "the store's path is over %zu bytes; give a shorter --home", longest);
}

/* The caller closes `*db` either way. */
static bool open_handle(const char *path, int flags, sqlite3 **db, struct error *err)
{
    return sqlite3_open_v2(path, db, flags, NULL) == SQLITE_OK ||
           FAIL(err, ERROR_INTERNAL, "cannot open the store %s: %s", path,
                sqlite3_system_errno(*db) ? strerror(sqlite3_system_errno(*db))
                                          : sqlite3_errmsg(*db));
}

sqlite3 *db_open(const char *path, const char *const *migrations, size_t count, struct error *err)
{
    if (!check_length(path, err))
        return NULL;
    /* SQLite would create it readable by all. Its side files copy this mode. */
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    sqlite3 *db = NULL;
    if (open_handle(path, SQLITE_OPEN_READWRITE, &db, err) && prepare(db, migrations, count, err))
        return db;
    db_abandon(db);
    return NULL;
}

static bool copy_store(sqlite3 *from, sqlite3 *to, struct error *err)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    int result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to);
    sqlite3_backup_finish(backup);
    return result == SQLITE_DONE || FAIL(err, ERROR_INTERNAL, "cannot read the store %s: %s",
                                         sqlite3_db_filename(from, "main"), sqlite3_errstr(result));
}

sqlite3 *db_preview(const char *path, const char *const *migrations, size_t count,
                    struct error *err)
{
    sqlite3 *stored = NULL, *copy = NULL;
    size_t version = 0;
    bool ok = check_length(path, err);
    if (ok && (access(path, F_OK) == 0 || errno != ENOENT))
        ok = open_handle(path, SQLITE_OPEN_READONLY, &stored, err) &&
             sqlite3_busy_timeout(stored, BUSY_TIMEOUT_MS) == SQLITE_OK &&
             read_version(stored, count, &version, err);
    if (ok && version == count)
        return stored;
    ok = ok && open_handle(":memory:", SQLITE_OPEN_READWRITE, &copy, err) &&
         (!version || copy_store(stored, copy, err)) && prepare(copy, migrations, count, err);
    db_close(stored);
    if (ok)
        return copy;
    db_close(copy);
    return NULL;
}

bool db_check_version(sqlite3 *db, size_t count, struct error *err)
{
    size_t version = 0;
    return read_version(db, count, &version, err);
}

void db_abandon(sqlite3 *db)
{
    if (db)
        (void)sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_close(db);
}

void db_close(sqlite3 *db)
{
    for (sqlite3_stmt *kept; db && (kept = sqlite3_next_stmt(db, NULL));)
        sqlite3_finalize(kept);
    sqlite3_close(db);
}
