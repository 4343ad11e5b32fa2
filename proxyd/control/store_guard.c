#include "proxyd/control/store_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "common/log.h"
#include "common/store_advice.h"

#define MARK_LIMIT 64
#define MARK_DIGITS 20
#define MARK_UNFINISHED (-1) /* there was a store, of an unknown revision */
#define MARK_GARBLED (-2)
#define FNV_BASIS 2166136261U
#define FNV_PRIME 16777619U

/* What decisions rest on. Secrets have their own seal. A migration that changes these tables' rows
 * must set state.checksum to NULL. */
static const char *const guarded_tables[] = {"rules", "sandboxes", "kits", "org_document"};

/* A first write that was cut short leaves nothing, leading zeros, or a block never filled. */
static bool is_unfinished(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] != '0' && text.ptr[i] != '\0')
            return false;
    }
    return true;
}

int64_t store_guard_read_mark(const char *home)
{
    AUTO_FREE char *path = home_path(home, STORE_MARK_FILE);
    AUTO_BUF struct buf text = {0};
    struct error unread;
    if (access(path, F_OK) != 0)
        return 0;
    if (!file_read(path, MARK_LIMIT, &text, &unread))
        return MARK_GARBLED;
    if (is_unfinished(buf_slice(&text)))
        return MARK_UNFINISHED;
    const char *digits = buf_string(&text);
    bool sound = strspn(digits, "0123456789") == MARK_DIGITS && digits[MARK_DIGITS] == '\n';
    return sound ? strtoll(digits, NULL, 10) : MARK_GARBLED;
}

/* Written in place and not synced: a mark that lags misses some losses, but accuses no store. */
void store_guard_write_mark(const char *home, uint64_t revision)
{
    AUTO_FREE char *path = home_path(home, STORE_MARK_FILE);
    AUTO_FREE char *text = xformat("%0*" PRIu64 "\n", MARK_DIGITS, revision);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_all(fd, slice_of(text)))
        log_warning("cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
}

static bool fail_behind(const char *home, int64_t revision, int64_t mark, struct error *err)
{
    if (mark == MARK_UNFINISHED)
        return FAIL(
            err, ERROR_INTERNAL,
            "the store in %s has lost changes: it is missing or empty, though " STORE_MARK_FILE
            " is there; " STORE_MEND_ADVICE,
            home);
    return FAIL(err, ERROR_INTERNAL,
                "the store in %s has lost changes: it had reached revision %" PRId64
                " and holds %" PRId64 "; " STORE_RESTORE_ADVICE ", or remove " STORE_MARK_FILE
                " to go on without those changes",
                home, mark, revision);
}

/* As it is when all its contents were in a log that has been lost. */
static bool has_no_schema(const char *path)
{
    sqlite3 *db = NULL;
    struct error told_later;
    int64_t version = 0;
    bool none = sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK &&
                db_query_integer(db, "PRAGMA user_version", NULL, &version, &told_later) &&
                version == 0;
    db_close(db);
    return none;
}

bool store_guard_check_size(const char *home, int64_t mark, struct error *err)
{
    AUTO_FREE char *path = home_path(home, HOME_STORE);
    struct stat info;
    if (mark == MARK_GARBLED)
        return FAIL(err, ERROR_INTERNAL,
                    "%s/" STORE_MARK_FILE " is garbled or unreadable, so the store cannot be "
                    "checked for lost changes; " STORE_RESTORE_ADVICE ", or remove " STORE_MARK_FILE
                    " to go on with the store as it is",
                    home);
    /* SQLite reads a file of one byte as empty too. */
    bool empty = stat(path, &info) == 0 ? info.st_size <= 1 : errno == ENOENT;
    return mark == 0 || !empty || fail_behind(home, 0, mark, err);
}

bool store_guard_check_file(const char *home, int64_t mark, struct error *err)
{
    AUTO_FREE char *path = home_path(home, HOME_STORE);
    return store_guard_check_size(home, mark, err) &&
           (mark == 0 || !has_no_schema(path) || fail_behind(home, 0, mark, err));
}

/* FNV-1a, which any one altered byte changes. It is against accidents, not against a forger. */
static void row_checksum(sqlite3_context *context, int count, sqlite3_value **columns)
{
    uint32_t sum = FNV_BASIS;
    for (int i = 0; i < count; i++) {
        int type = sqlite3_value_type(columns[i]);
        const uint8_t *bytes = sqlite3_value_blob(columns[i]);
        int length = sqlite3_value_bytes(columns[i]);
        if (length && !bytes) {
            sqlite3_result_error_nomem(context);
            return;
        }
        sum = (sum ^ (uint32_t)type) * FNV_PRIME;
        for (int at = 0; at < length; at++)
            sum = (sum ^ bytes[at]) * FNV_PRIME;
    }
    sqlite3_result_int64(context, sum);
}

struct column_list {
    struct buf *sql;
    const char *row;
    size_t count;
};

static bool append_column(sqlite3_stmt *column, void *context, struct error *err)
{
    (void)err;
    struct column_list *list = context;
    buf_printf(list->sql, "%s%s.%s", list->count++ ? ", " : "", list->row,
               db_column_text(column, 0));
    return true;
}

/* `row` is what the statement calls a row of the table. */
static bool append_checksum(sqlite3 *db, const char *table, const char *row, struct buf *sql,
                            struct error *err)
{
    buf_append_string(sql, "row_checksum(");
    bool ok = db_query(db, "SELECT name FROM pragma_table_info(?)", DB_ARGS(db_text(table)),
                       append_column, &(struct column_list){sql, row, 0}, err);
    buf_append_byte(sql, ')');
    return ok;
}

static const char *whole(struct buf *sql)
{
    const char *text = buf_string(sql);
    return xcheck(sql->failed ? NULL : (char *)text);
}

static bool append_total(sqlite3 *db, struct buf *sql, struct error *err)
{
    buf_append_byte(sql, '0');
    for (size_t i = 0; i < COUNT_OF(guarded_tables); i++) {
        buf_append_string(sql, " + (SELECT ifnull(sum(");
        if (!append_checksum(db, guarded_tables[i], "item", sql, err))
            return false;
        buf_printf(sql, "), 0) FROM %s AS item)", guarded_tables[i]);
    }
    return true;
}

/* One statement, so that a change by a running daemon cannot come between its parts. */
static bool compare_checksum(sqlite3 *db, int64_t *equal, struct error *err)
{
    AUTO_BUF struct buf sql = {0};
    buf_append_string(&sql, "SELECT checksum IS NULL OR checksum = ");
    if (!append_total(db, &sql, err))
        return false;
    buf_append_string(&sql, " FROM state");
    return db_query_integer(db, whole(&sql), NULL, equal, err);
}

static bool set_missing_checksum(sqlite3 *db, struct error *err)
{
    AUTO_BUF struct buf sql = {0};
    int64_t missing = false;
    if (!db_query_integer(db, "SELECT checksum IS NULL FROM state", NULL, &missing, err))
        return false;
    buf_append_string(&sql, "UPDATE state SET checksum = ");
    return !missing || (append_total(db, &sql, err) && db_run(db, whole(&sql), NULL, err));
}

bool store_guard_check(sqlite3 *db, const char *home, int64_t mark, struct error *err)
{
    int64_t revision = 0;
    int64_t equal = false;
    if (sqlite3_create_function(db, "row_checksum", -1, SQLITE_UTF8, NULL, row_checksum, NULL,
                                NULL) != SQLITE_OK)
        return FAIL(err, ERROR_INTERNAL, "cannot check the store: %s", sqlite3_errmsg(db));
    if (!db_query_integer(db, "SELECT revision FROM state", NULL, &revision, err) ||
        !compare_checksum(db, &equal, err))
        return false;
    sqlite3_db_release_memory(db);
    if (!equal)
        return FAIL(err, ERROR_INTERNAL,
                    "the store in %s is damaged: its rules, sandboxes or kits are not as they were "
                    "written; " STORE_MEND_ADVICE,
                    home);
    return revision >= mark || fail_behind(home, revision, mark, err);
}

static const struct trigger {
    const char *event;
    bool has_old, has_new;
} triggers[] = {{"INSERT", false, true}, {"UPDATE", true, true}, {"DELETE", true, false}};

static bool add_trigger(sqlite3 *db, const char *table, const struct trigger *trigger,
                        struct error *err)
{
    AUTO_BUF struct buf sql = {0};
    buf_printf(&sql,
               "CREATE TEMP TRIGGER sum_%s_%s AFTER %s ON %s BEGIN"
               " UPDATE state SET checksum = checksum",
               table, trigger->event, trigger->event, table);
    buf_append_string(&sql, trigger->has_old ? " - " : "");
    if (trigger->has_old && !append_checksum(db, table, "old", &sql, err))
        return false;
    buf_append_string(&sql, trigger->has_new ? " + " : "");
    if (trigger->has_new && !append_checksum(db, table, "new", &sql, err))
        return false;
    buf_append_string(&sql, "; END");
    return db_run(db, whole(&sql), NULL, err);
}

bool store_guard_follow(sqlite3 *db, struct error *err)
{
    /* Without the pragma, a row that REPLACE removes fires no trigger. */
    bool ok =
        set_missing_checksum(db, err) && db_run(db, "PRAGMA recursive_triggers = ON", NULL, err);
    for (size_t table = 0; table < COUNT_OF(guarded_tables); table++) {
        for (size_t i = 0; i < COUNT_OF(triggers); i++)
            ok = ok && add_trigger(db, guarded_tables[table], &triggers[i], err);
    }
    return ok;
}
