#include "proxyd/control/schema.h"

#include "common/home.h"
#include "credstore/store.h"
#include "proxyd/control/approval_store.h"
#include "proxyd/control/expiry.h"
#include "proxyd/control/kit_store.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/sandbox_store.h"
#include "proxyd/control/store_guard.h"
#include "proxyd/control/traffic_log.h"
#include "rules/store.h"

static const char state_migration_1[] =
    "CREATE TABLE state (revision INTEGER NOT NULL, preset TEXT NOT NULL,"
    "  checksum INTEGER);"
    "INSERT INTO state VALUES (0, '', NULL);";

/* A store's version is its place in this list: only append, and never edit a released one. */
static const char *const migrations[] = {
    state_migration_1,        sandbox_store_migration_1, rule_store_schema,
    secret_store_migration_1, traffic_log_migration_1,   sandbox_store_migration_2,
    rule_store_migration_2,   sandbox_store_migration_3, approval_store_migration_1,
    expiry_migration_1,       org_state_migration_1,     kit_store_migration_1,
};

sqlite3 *schema_open_again(const char *home, struct error *err)
{
    AUTO_FREE char *path = home_path(home, HOME_STORE);
    return db_open(path, migrations, COUNT_OF(migrations), err);
}

sqlite3 *schema_open(const char *home, struct error *err)
{
    int64_t mark = store_guard_read_mark(home);
    sqlite3 *db = store_guard_check_file(home, mark, err) ? schema_open_again(home, err) : NULL;
    if (db && store_guard_check(db, home, mark, err) && store_guard_follow(db, err))
        return db;
    db_abandon(db);
    return NULL;
}

sqlite3 *schema_preview(const char *home, struct error *err)
{
    AUTO_FREE char *path = home_path(home, HOME_STORE);
    int64_t mark = store_guard_read_mark(home);
    sqlite3 *db = store_guard_check_file(home, mark, err)
                      ? db_preview(path, migrations, COUNT_OF(migrations), err)
                      : NULL;
    if (db && store_guard_check(db, home, mark, err))
        return db;
    db_close(db);
    return NULL;
}

bool schema_check_version(sqlite3 *db, struct error *err)
{
    return db_check_version(db, COUNT_OF(migrations), err);
}

static bool read_state(sqlite3_stmt *row, void *context, struct error *err)
{
    struct generation *generation = context;
    generation->revision = (uint64_t)sqlite3_column_int64(row, 0);
    return slice_to_string(db_column_bytes(row, 1), generation->preset,
                           sizeof generation->preset) ||
           FAIL(err, ERROR_INTERNAL, "the stored preset's name is damaged");
}

bool schema_read_state(sqlite3 *db, struct generation *generation, struct error *err)
{
    return db_query(db, "SELECT revision, preset FROM state", NULL, read_state, generation, err);
}

bool schema_raise_revision(sqlite3 *db, struct error *err)
{
    return db_run(db, "UPDATE state SET revision = revision + 1", NULL, err);
}

bool schema_set_preset(sqlite3 *db, const char *preset, struct error *err)
{
    return db_run(db, "UPDATE state SET preset = ?", DB_ARGS(db_text(preset)), err);
}
