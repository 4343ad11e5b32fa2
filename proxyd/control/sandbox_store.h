/* Sandboxes at rest. Every call runs inside the caller's transaction. */
#pragma once

#include "common/db.h"
#include "proxyd/control/sandbox.h"

/* Makes the table, with `default` in it. */
extern const char sandbox_store_migration_1[];
extern const char sandbox_store_migration_2[];
extern const char sandbox_store_migration_3[];

MUST_CHECK struct sandbox_directory *sandbox_store_load(sqlite3 *db, struct error *err);
MUST_CHECK bool sandbox_store_add(sqlite3 *db, const struct sandbox *sandbox, struct error *err);
/* Rewrites the row of the sandbox with that name, which keeps its place and its log. */
MUST_CHECK bool sandbox_store_update(sqlite3 *db, const struct sandbox *sandbox, struct error *err);
MUST_CHECK bool sandbox_store_set(sqlite3 *db, const char *name, bool installing, bool observe,
                                  struct error *err);

/* Its rows of the traffic log go with it. */
MUST_CHECK bool sandbox_store_remove(sqlite3 *db, const struct sandbox *sandbox, struct error *err);
