/* The counts behind `policyctl log`: one row for each sandbox, destination and verdict. They are a
 * convenience, bounded per sandbox; the audit files are the record. */
#pragma once

#include "common/db.h"
#include "common/json.h"

extern const char traffic_log_migration_1[];

/* The latest `limit` rows, or all if it is 0, of one sandbox or, with NULL, of all:
 * {"allowed": [...], "blocked": [...], "dropped"}. */
MUST_CHECK json_t *traffic_log_read(sqlite3 *db, const char *sandbox, int64_t limit,
                                    struct error *err);
