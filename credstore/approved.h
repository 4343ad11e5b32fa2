/* The further domains that the operator has approved for a service. They are sealed rows, so
 * editing the store cannot add one. */
#pragma once

#include "credstore/secret.h"

enum approved_edit {
    APPROVED_ADD,
    APPROVED_PREVIEW, /* answers as the first does, and writes nothing */
    APPROVED_REMOVE,  /* with no domain, all of them */
};

/* `domains` and `oauth_domains` are arrays of what a person typed, or NULL. The second are for
 * logins alone, and never get the key. Removal takes `domains` out of both lists, and one that is
 * in neither is ERROR_NOT_FOUND. Returns {"service", "domains", "oauth_domains"}, which are all
 * that are now approved, with {"added", "oauth_added", "removed"}. */
MUST_CHECK json_t *approved_edit(sqlite3 *db, const char *home, const char *service,
                                 enum approved_edit edit, const json_t *domains,
                                 const json_t *oauth_domains, int64_t now, struct error *err);
