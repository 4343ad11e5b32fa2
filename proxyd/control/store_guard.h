/* Finds the damage that SQLite does not, and that would leave fewer rules without a word: altered
 * or missing rows, by a checksum in the store, and lost changes, by a revision kept outside it. */
#pragma once

#include "common/db.h"

#define STORE_MARK_FILE "postern.revision"

/* The revision that the home's store is known to have reached, or 0; negative if the file
 * does not say, which the checks below judge. Read it before the store. */
int64_t store_guard_read_mark(const char *home);

/* Call it after the commit, so that the mark is never ahead of a sound store. */
void store_guard_write_mark(const char *home, uint64_t revision);

/* Call it before opening, since SQLite takes an empty file for a new store and deletes its log. */
MUST_CHECK bool store_guard_check_size(const char *home, int64_t mark, struct error *err);

/* That, and that db_open would not start a new store in the file. Makes SQLite's side files. */
MUST_CHECK bool store_guard_check_file(const char *home, int64_t mark, struct error *err);

/* Only reads. */
MUST_CHECK bool store_guard_check(sqlite3 *db, const char *home, int64_t mark, struct error *err);

/* After a check, makes the handle's changes keep the checksum true. */
MUST_CHECK bool store_guard_follow(sqlite3 *db, struct error *err);
