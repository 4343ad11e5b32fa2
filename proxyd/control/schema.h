/* The store as a whole: the order of all modules' migrations, and the home's revision and preset.
 */
#pragma once

#include "common/db.h"
#include "proxyd/control/generation.h"

MUST_CHECK sqlite3 *schema_open(const char *home, struct error *err);

/* A second handle, for reading, on a store that schema_open has checked. */
MUST_CHECK sqlite3 *schema_open_again(const char *home, struct error *err);

/* As schema_open, but see db_preview. */
MUST_CHECK sqlite3 *schema_preview(const char *home, struct error *err);

/* See db_check_version. */
MUST_CHECK bool schema_check_version(sqlite3 *db, struct error *err);

/* Fills in `revision` and `preset`. */
MUST_CHECK bool schema_read_state(sqlite3 *db, struct generation *generation, struct error *err);

MUST_CHECK bool schema_raise_revision(sqlite3 *db, struct error *err);

/* "" for none. */
MUST_CHECK bool schema_set_preset(sqlite3 *db, const char *preset, struct error *err);
