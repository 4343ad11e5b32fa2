#include "credstore/row.h"

#include "credstore/cipher.h"
#include "credstore/store.h"

/* A global secret's sandbox is NULL. `kind`, `mode` and `source` hold their enums' values. */
const char secret_store_migration_1[] =
    "CREATE TABLE secrets ("
    "  id INTEGER PRIMARY KEY,"
    "  kind INTEGER NOT NULL CHECK (kind BETWEEN 0 AND 5),"
    "  sandbox TEXT,"
    "  name TEXT,"
    "  placeholder TEXT,"
    "  hosts TEXT,"
    "  env TEXT,"
    "  path TEXT,"
    "  header TEXT,"
    "  format TEXT,"
    "  username TEXT,"
    "  auth_endpoint TEXT,"
    "  mode INTEGER NOT NULL CHECK (mode BETWEEN 0 AND 2),"
    "  source INTEGER NOT NULL CHECK (source BETWEEN 0 AND 3),"
    "  refresh INTEGER NOT NULL,"
    "  allow_cleartext INTEGER NOT NULL,"
    "  no_scrub INTEGER NOT NULL,"
    "  sealed BLOB NOT NULL,"
    "  updated_at INTEGER NOT NULL,"
    "  CHECK (ifnull(name, placeholder) IS NOT NULL));"
    "CREATE INDEX secrets_by_sandbox ON secrets (sandbox);"
    "CREATE UNIQUE INDEX secrets_by_identity"
    "  ON secrets (kind, ifnull(name, placeholder), ifnull(sandbox, ''));"
    "CREATE UNIQUE INDEX secrets_by_env ON secrets (env, ifnull(sandbox, ''));";

_Static_assert(SECRET_OAUTH_BINDING == 5 && MODE_STRICT == 2 && SOURCE_OAUTH == 3,
               "the store holds these values, so changing them takes a migration");

#define WHERE_SAME                                                                                 \
    " WHERE kind = ?1 AND sandbox IS ?2 AND ifnull(name, placeholder) = ifnull(?3, ?4)"
#define IDENTITY(terms)                                                                            \
    db_integer((terms)->kind), db_text((terms)->sandbox), db_text((terms)->name),                  \
        db_text((terms)->placeholder)

struct secret_row secret_row_read(sqlite3_stmt *row)
{
    return (struct secret_row){
        .terms.kind = (enum secret_kind)sqlite3_column_int(row, 0),
        .terms.sandbox = db_column_text(row, 1),
        .terms.name = db_column_text(row, 2),
        .terms.placeholder = db_column_text(row, 3),
        .terms.hosts = db_column_text(row, 4),
        .terms.env = db_column_text(row, 5),
        .terms.path = db_column_text(row, 6),
        .terms.header = db_column_text(row, 7),
        .terms.format = db_column_text(row, 8),
        .terms.username = db_column_text(row, 9),
        .terms.auth_endpoint = db_column_text(row, 10),
        .terms.mode = (enum secret_mode)sqlite3_column_int(row, 11),
        .terms.source = (enum source_kind)sqlite3_column_int(row, 12),
        .terms.refresh = sqlite3_column_int64(row, 13),
        .terms.allow_cleartext = sqlite3_column_int(row, 14) != 0,
        .terms.no_scrub = sqlite3_column_int(row, 15) != 0,
        .sealed = db_column_bytes(row, 16),
        .updated_at = sqlite3_column_int64(row, 17),
    };
}

struct walk {
    const char *home;
    struct cipher cipher; /* opened at the first row */
    secret_row_fn *visit; /* NULL only to try the key */
    void *context;
};

static bool unseal_row(sqlite3_stmt *statement, void *context, struct error *err)
{
    struct walk *walk = context;
    struct secret_row row = secret_row_read(statement);
    AUTO_BUF struct buf payload = {.secret = true};
    return (walk->cipher.path || cipher_open(&walk->cipher, walk->home, false, err)) &&
           cipher_unseal(&walk->cipher, &row, &payload, err) &&
           (!walk->visit || walk->visit(&row, buf_slice(&payload), walk->context, err));
}

bool secret_rows_walk(sqlite3 *db, const char *home, secret_row_fn *visit, void *context,
                      struct error *err)
{
    struct walk walk = {.home = home, .visit = visit, .context = context};
    bool ok =
        db_query(db, "SELECT " SECRET_COLUMNS " FROM secrets ORDER BY sandbox, kind DESC, id DESC",
                 NULL, unseal_row, &walk, err);
    cipher_close(&walk.cipher);
    return ok && cipher_mark_home(home, err);
}

/* A new or a wrong key beside stored secrets would leave the store under two keys. */
static bool seal(sqlite3 *db, const char *home, const struct secret_terms *terms,
                 struct slice payload, struct buf *sealed, struct error *err)
{
    struct walk walk = {.home = home};
    bool ok = db_query(db, "SELECT " SECRET_COLUMNS " FROM secrets LIMIT 1", NULL, unseal_row,
                       &walk, err) &&
              (walk.cipher.path || cipher_open(&walk.cipher, home, true, err)) &&
              cipher_seal(&walk.cipher, terms, payload, sealed, err);
    cipher_close(&walk.cipher);
    return ok;
}

bool secret_row_put(sqlite3 *db, const char *home, const struct secret_terms *terms,
                    struct slice payload, int64_t now, struct error *err)
{
    INVARIANT(payload.len > 0);
    AUTO_BUF struct buf sealed = {0};
    return seal(db, home, terms, payload, &sealed, err) &&
           db_run(db,
                  "REPLACE INTO secrets (id, " SECRET_COLUMNS ")"
                  " VALUES ((SELECT id FROM secrets" WHERE_SAME "),"
                  " ?1, ?2, ?3, ?4, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  DB_ARGS(IDENTITY(terms), db_text(terms->hosts), db_text(terms->env),
                          db_text(terms->path), db_text(terms->header), db_text(terms->format),
                          db_text(terms->username), db_text(terms->auth_endpoint),
                          db_integer(terms->mode), db_integer(terms->source),
                          db_integer(terms->refresh), db_integer(terms->allow_cleartext),
                          db_integer(terms->no_scrub), db_blob(buf_slice(&sealed)),
                          db_integer(now)),
                  err);
}

bool secret_row_remove(sqlite3 *db, const struct secret_terms *terms, struct error *err)
{
    return db_run(db, "DELETE FROM secrets" WHERE_SAME, DB_ARGS(IDENTITY(terms)), err);
}
