#include "proxyd/control/kit_store.h"

#include "proxyd/control/call.h"
#include "rules/kit/kit.h"

const char kit_store_migration_1[] =
    "CREATE TABLE kits ("
    "  sandbox TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  descriptor TEXT NOT NULL,"
    "  kit TEXT NOT NULL," /* JSON */
    "  has_credentials INTEGER NOT NULL,"
    "  PRIMARY KEY (sandbox, name));"
    "CREATE INDEX kits_with_credentials ON kits (sandbox, name) WHERE has_credentials;";

/* From a row that starts with the name and the kit. */
static json_t *parse_kit(sqlite3_stmt *row, struct error *err)
{
    json_t *kit = json_parse(db_column_bytes(row, 1), err);
    if (!kit)
        error_prefix(err, "the stored kit '%s' is damaged", db_column_text(row, 0));
    return kit;
}

static bool read_kit(sqlite3_stmt *row, void *kits, struct error *err)
{
    json_t *kit = parse_kit(row, err);
    if (kit)
        json_put(kits, db_column_text(row, 0), kit);
    return kit != NULL;
}

json_t *kit_store_load(sqlite3 *db, const char *sandbox, struct error *err)
{
    json_auto_t *kits = JSON_PACK("{}");
    return db_query(db, "SELECT name, kit FROM kits WHERE sandbox = ? ORDER BY name",
                    DB_ARGS(db_text(sandbox)), read_kit, kits, err)
               ? json_incref(kits)
               : NULL;
}

static bool read_declarations(sqlite3_stmt *row, void *sandboxes, struct error *err)
{
    json_auto_t *kit = parse_kit(row, err);
    const json_t *credentials = json_object_get(kit, "credentials");
    const char *sandbox = db_column_text(row, 2);
    const char *phase = sqlite3_column_int(row, 3) ? KIT_INSTALL : KIT_RUNTIME;
    if (!json_object_get(sandboxes, sandbox))
        json_put(sandboxes, sandbox, JSON_PACK("[]"));
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        json_t *credential = json_array_get(credentials, i);
        json_put(credential, "kit", json_text(db_column_bytes(row, 0)));
        json_put(credential, "in_phase", json_boolean(kit_applies(kit, credential, phase)));
        json_push(json_object_get(sandboxes, sandbox), json_incref(credential));
    }
    return kit != NULL;
}

#define DECLARING_KITS                                                                             \
    "SELECT kits.name, kit, sandbox, installing FROM kits"                                         \
    " JOIN sandboxes ON sandboxes.name = sandbox WHERE has_credentials"

json_t *kit_store_declarations(sqlite3 *db, const char *sandbox, struct error *err)
{
    json_auto_t *sandboxes = JSON_PACK("{}");
    const char *sql = sandbox ? DECLARING_KITS " AND sandbox = ? ORDER BY kits.name"
                              : DECLARING_KITS " ORDER BY sandbox, kits.name";
    return db_query(db, sql, sandbox ? DB_ARGS(db_text(sandbox)) : NULL, read_declarations,
                    sandboxes, err)
               ? json_incref(sandboxes)
               : NULL;
}

json_t *kit_store_service_uses(sqlite3 *db, const char *service, struct error *err)
{
    json_auto_t *sandboxes = kit_store_declarations(db, NULL, err);
    if (!sandboxes)
        return NULL;
    json_t *uses = JSON_PACK("[]");
    const char *sandbox;
    json_t *declared;
    json_object_foreach (sandboxes, sandbox, declared) {
        for (size_t i = 0; i < json_array_size(declared); i++) {
            const json_t *credential = json_array_get(declared, i);
            if (slice_equal(json_slice(json_object_get(credential, "service")), slice_of(service)))
                json_push(uses, JSON_PACK("{s:s, s:O, s:O, s:o}", "sandbox", sandbox, "kit",
                                          json_object_get(credential, "kit"), "phase",
                                          json_object_get(credential, "phase"), "hosts",
                                          kit_key_domains(credential)));
        }
    }
    return uses;
}

static bool read_name(sqlite3_stmt *row, void *names, struct error *err)
{
    (void)err;
    json_push(names, json_text(db_column_bytes(row, 0)));
    return true;
}

json_t *kit_store_names(sqlite3 *db, const char *sandbox, struct error *err)
{
    json_auto_t *names = JSON_PACK("[]");
    return db_query(db, "SELECT name FROM kits WHERE sandbox = ? ORDER BY name",
                    DB_ARGS(db_text(sandbox)), read_name, names, err)
               ? json_incref(names)
               : NULL;
}

bool kit_store_put(sqlite3 *db, const char *sandbox, const char *name, const char *descriptor,
                   const json_t *kit, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    json_append(&text, kit);
    const char *encoded = buf_string(&text);
    if (text.failed)
        return FAIL(err, ERROR_INTERNAL, "out of memory");
    return db_run(db, "INSERT OR REPLACE INTO kits VALUES (?, ?, ?, ?, ?)",
                  DB_ARGS(db_text(sandbox), db_text(name), db_text(descriptor), db_text(encoded),
                          db_integer(kit_has_credentials(kit))),
                  err);
}

bool kit_store_remove(sqlite3 *db, const char *sandbox, const char *name, struct error *err)
{
    return db_run(db, "DELETE FROM kits WHERE sandbox = ?1 AND (?2 IS NULL OR name = ?2)",
                  DB_ARGS(db_text(sandbox), db_text(name)), err);
}
