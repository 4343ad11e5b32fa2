/* The further domains that the operator has approved for a service. They are a sealed row, so
 * editing the store cannot add one. */
#pragma once

#include "credstore/secret.h"

enum approved_edit {
    APPROVED_ADD,
    APPROVED_PREVIEW, /* answers as the first does, and writes nothing */
    APPROVED_REMOVE,  /* with no domain, all of them */
};

/* `domains` is an array of what a person typed. Returns {"service", "domains": [all that are now
 * approved], "added": [...], "removed": [...]}. Removing one that is not there is ERROR_NOT_FOUND.
 */
MUST_CHECK json_t *approved_edit(sqlite3 *db, const char *home, const char *service,
                                 enum approved_edit edit, const json_t *domains, int64_t now,
                                 struct error *err);
