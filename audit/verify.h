/* Checks the chains of seals under a folder, one for each key. It changes nothing, takes no lock,
 * and may run beside a writer. */
#pragma once

#include "audit/seal.h"

struct verify_request {
    const char *folder;
    const struct audit_key *keys;
    size_t key_count;
    const json_t *heads; /* hashes of seals that must be there, or NULL */
    const char *home;    /* whose own head must be there, or NULL */
};

/* {"ok": true, "files", "records", "recovered", "open", "chains": [{"key_id", "files",
 * "pruned_through", "pruned_missing", "head"}], "warnings": []} or {"ok": false, "file"?, "path"?,
 * "reason"}. NULL if the folder cannot be read. */
MUST_CHECK json_t *audit_verify(const struct verify_request *request, struct error *err);
