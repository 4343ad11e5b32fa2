#include "tests/unit/common/support.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "common/db.h"
#include "common/file.h"

static const char *const migrations[] = {
    "CREATE TABLE notes (body TEXT)",
    "ALTER TABLE notes ADD COLUMN size INTEGER DEFAULT 5",
    "CREATE TABLE half (a); this is no SQL",
};

static sqlite3 *open_store(size_t version)
{
    struct error err;
    sqlite3 *db = db_open("store", migrations, version, &err);
    assert_ok(db, &err);
    return db;
}

static int64_t ask(sqlite3 *db, const char *sql, const struct db_value *args)
{
    struct error err;
    int64_t value = -1;
    assert_ok(db_query_integer(db, sql, args, &value, &err), &err);
    return value;
}

static void add_note(sqlite3 *db, const char *body)
{
    struct error err;
    assert_ok(db_run(db, "INSERT INTO notes (body) VALUES (?)", DB_ARGS(db_text(body)), &err),
              &err);
}

static void test_migrations_keep_the_data(void **state)
{
    sqlite3 *db = open_store(1);
    (void)state;
    add_note(db, "it's ; --");
    db_close(db);
    db = open_store(2);
    assert_int_equal(
        ask(db, "SELECT size FROM notes WHERE body = ?", DB_ARGS(db_text("it's ; --"))), 5);
    assert_int_equal(mode_of("store"), 0600);
    db_close(db);
}

static void test_a_failed_migration_changes_nothing(void **state)
{
    struct error err;
    (void)state;
    db_close(open_store(1));
    assert_null(db_open("store", migrations, 3, &err));
    sqlite3 *db = open_store(1);
    assert_int_equal(ask(db, "SELECT count(*) FROM sqlite_schema", NULL), 1);
    db_close(db);
}

static void test_a_newer_or_damaged_store_is_refused(void **state)
{
    struct error err;
    (void)state;
    db_close(open_store(2));
    assert_null(db_open("store", migrations, 1, &err));
    assert_contains(err.message, "newer release");
    db_close(open_store(2));
    write_file("store", "these words are no database, whatever the file is called");
    assert_null(db_open("store", migrations, 2, &err));
    assert_contains(err.message, "together from one backup");
}

static void test_transactions(void **state)
{
    struct error err;
    sqlite3 *db = open_store(1);
    (void)state;
    assert_ok(db_begin(db, &err), &err);
    add_note(db, "dropped");
    db_rollback(db);
    assert_ok(db_begin(db, &err), &err);
    add_note(db, NULL);
    assert_ok(db_commit(db, &err), &err);
    assert_int_equal(ask(db, "SELECT count(*) FROM notes", NULL), 1);
    assert_int_equal(ask(db, "SELECT body IS NULL FROM notes", NULL), 1);
    assert_int_equal(ask(db, "SELECT length(?)", DB_ARGS(db_blob(SLICE("a\0b")))), 3);
    db_close(db);
}

static void test_nothing_is_stored_once_sqlite_has_rolled_back(void **state)
{
    struct error err;
    sqlite3 *db = open_store(1);
    (void)state;
    assert_ok(db_begin(db, &err), &err);
    assert_false(db_run(db, "INSERT OR ROLLBACK INTO notes (rowid) VALUES (1), (1)", NULL, &err));
    assert_false(db_run(db, "INSERT INTO notes VALUES ('half a change')", NULL, &err));
    assert_contains(err.message, "repeat it");
    assert_false(db_commit(db, &err));
    assert_contains(err.message, "repeat it");
    add_note(db, "outside any transaction");
    assert_int_equal(ask(db, "SELECT count(*) FROM notes", NULL), 1);
    db_close(db);
}

static int syncs_left = INT_MAX;

/* SQLite gets this one. */
__attribute__((visibility("default"))) int fdatasync(int fildes)
{
    if (syncs_left-- > 0)
        return fsync(fildes);
    errno = EIO;
    return -1;
}

static void fail_a_commit_and_crash(sqlite3 *db, int sound_syncs)
{
    struct error err;
    assert_ok(db_begin(db, &err), &err);
    add_note(db, "refused");
    syncs_left = sound_syncs;
    assert_false(db_commit(db, &err));
    db_abandon(db);
    syncs_left = INT_MAX;
}

static void test_a_commit_that_was_not_synced_stays_undone_after_a_crash(void **state)
{
    struct error err;
    (void)state;
    fail_a_commit_and_crash(open_store(1), 0);
    sqlite3 *db = open_store(1);
    assert_int_equal(ask(db, "SELECT count(*) FROM notes", NULL), 0);
    assert_ok(db_run(db, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, &err), &err);
    fail_a_commit_and_crash(db, 1); /* an empty log's header is synced first */
    db = open_store(1);
    assert_int_equal(ask(db, "SELECT count(*) FROM notes", NULL), 0);
    db_close(db);
}

static int migrate_first(unsigned event, void *db, void *statement, void *sql)
{
    (void)event, (void)statement;
    if (strcmp(sql, "BEGIN IMMEDIATE") == 0) {
        sqlite3_trace_v2(db, 0, NULL, NULL);
        sqlite3_reset_auto_extension();
        db_close(open_store(2));
    }
    return 0;
}

static int add_rival(sqlite3 *db, char **message, const sqlite3_api_routines *routines)
{
    (void)message, (void)routines;
    return sqlite3_trace_v2(db, SQLITE_TRACE_STMT, migrate_first, db);
}

static void test_another_may_migrate_the_store_meanwhile(void **state)
{
    (void)state;
    sqlite3_auto_extension((void (*)(void))add_rival);
    db_close(open_store(2));
    assert_false(sqlite3_cancel_auto_extension((void (*)(void))add_rival)); /* it did */
}

static bool refuse_row(sqlite3_stmt *row, void *calls, struct error *err)
{
    ++*(int *)calls;
    return FAIL_INVALID(err, "row %s", db_column_text(row, 0));
}

static void test_a_callback_can_fail_a_query(void **state)
{
    struct error err;
    int calls = 0;
    sqlite3 *db = open_store(1);
    (void)state;
    assert_false(db_query(db, "VALUES ('a'), ('b')", NULL, refuse_row, &calls, &err));
    assert_int_equal(calls, 1);
    assert_string_equal(err.message, "row a");
    db_close(db);
}

static void test_the_longest_path_opens_and_a_longer_one_names_the_limit(void **state)
{
    struct error err;
    char path[PATH_MAX];
    (void)state;
    assert_non_null(getcwd(path, sizeof path));
    for (size_t at = strlen(path), start = at; at < 504; at++)
        path[at] = at < 490 && (at - start) % 100 == 0 ? '/' : 'a';
    path[495] = '\0';
    assert_ok(file_make_folders(path, &err), &err);
    path[495] = '/';
    path[504] = '\0';
    sqlite3 *db = db_open(path, migrations, 1, &err);
    assert_ok(db, &err);
    db_close(db);
    memcpy(path + 504, "a", sizeof "a");
    assert_null(db_open(path, migrations, 1, &err));
    assert_contains(err.message, "over 504 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_migrations_keep_the_data),
        SCRATCH_TEST(test_a_failed_migration_changes_nothing),
        SCRATCH_TEST(test_the_longest_path_opens_and_a_longer_one_names_the_limit),
        SCRATCH_TEST(test_a_newer_or_damaged_store_is_refused),
        SCRATCH_TEST(test_transactions),
        SCRATCH_TEST(test_nothing_is_stored_once_sqlite_has_rolled_back),
        SCRATCH_TEST(test_a_commit_that_was_not_synced_stays_undone_after_a_crash),
        SCRATCH_TEST(test_another_may_migrate_the_store_meanwhile),
        SCRATCH_TEST(test_a_callback_can_fail_a_query),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
