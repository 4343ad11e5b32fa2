/* The kits of each sandbox: the descriptor as it was given, and the kit as it was approved. */
#pragma once

#include "common/db.h"
#include "common/json.h"

extern const char kit_store_migration_1[];

/* An object of the sandbox's kits by name, each as kit_read gave it. */
MUST_CHECK json_t *kit_store_load(sqlite3 *db, const char *sandbox, struct error *err);

/* A list of their names. */
MUST_CHECK json_t *kit_store_names(sqlite3 *db, const char *sandbox, struct error *err);

/* {SANDBOX: [credential, ...]} for one sandbox, or for all with NULL. Each credential is as its kit
 * has it, plus `kit`, the kit's name, and `in_phase`. A sandbox with none is left out. */
MUST_CHECK json_t *kit_store_declarations(sqlite3 *db, const char *sandbox, struct error *err);

/* A list with {"sandbox", "kit", "phase": [...], "hosts": [...]} for each declaration of the
 * service. The hosts are those that get its API key. */
MUST_CHECK json_t *kit_store_service_uses(sqlite3 *db, const char *service, struct error *err);

/* Takes the place of any kit with that name. */
MUST_CHECK bool kit_store_put(sqlite3 *db, const char *sandbox, const char *name,
                              const char *descriptor, const json_t *kit, struct error *err);

/* With a NULL name it removes all of the sandbox's kits. */
MUST_CHECK bool kit_store_remove(sqlite3 *db, const char *sandbox, const char *name,
                                 struct error *err);
