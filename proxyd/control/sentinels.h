/* The variables that stand for secrets in a guest. */
#pragma once

#include "common/db.h"
#include "common/json.h"

/* {VARIABLE: sentinel, ...} for the sandbox in its phase. A variable is null if it belongs to one
 * of the sandbox's services but has no sentinel now, so that no real key may stay in it either. */
MUST_CHECK json_t *sentinels_list(sqlite3 *db, const char *sandbox, struct error *err);
