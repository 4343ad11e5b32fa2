/* A generation's organisation policy: the last good document, and how syncing has gone since.
 * It mirrors the store, never changes once in a generation, and is reference-counted. */
#pragma once

#include "common/db.h"
#include "proxyd/control/generation.h"
#include "rules/org.h"

/* Why everything is denied. Guests read these. */
#define ORG_PENDING_REASON "no organisation policy has been received yet, so everything is denied"
#define ORG_STALE_REASON                                                                           \
    "the organisation policy was not confirmed within org.max_age, so everything is denied"

struct org_state {
    atomic_size_t references;
    char *source, *key; /* the settings that it was loaded for */

    /* NULL until one has come that these settings accept. The governance then has no policy. */
    struct org_document *document;
    struct governance *governance;

    int64_t confirmed_at;
    char *version; /* the source's own mark on the document, or NULL */
    char *failure; /* of the latest sync, or NULL */
};

extern const char org_state_migration_1[];

/* A state that holds only `document`, compiled. Takes over that reference, which may be NULL. */
struct org_state *org_state_new(struct org_document *document);

/* Both take NULL. */
struct org_state *org_state_ref(struct org_state *state);
void org_state_unref(struct org_state *state);

/* Whether the settings still have the org.source and the org.key that it was loaded for. */
bool org_state_suits(const struct org_state *state, const struct settings *settings);

/* The wall time from which everything is denied: 0 with no document, INT64_MAX for never. */
int64_t org_state_stale_at(const struct generation *generation);

/* Gives the draft the state that its settings ask for, or none, and pins the document's settings
 * over them. A stored document is verified again whenever it is loaded. */
MUST_CHECK bool org_state_settle(sqlite3 *db, struct generation *draft, struct error *err);

/* Replaces the draft's state with one that has the document of `holder` and the stored sync. */
MUST_CHECK bool org_state_renew(sqlite3 *db, struct generation *draft,
                                const struct org_state *holder, struct error *err);

/* Whether it may follow the stored one. Only another organisation at another source starts afresh.
 */
MUST_CHECK bool org_store_check_serial(sqlite3 *db, const char *source,
                                       const struct org_document *document, struct error *err);
MUST_CHECK bool org_store_document(sqlite3 *db, const char *source,
                                   const struct org_document *document, struct slice received,
                                   struct error *err);
MUST_CHECK bool org_store_confirmation(sqlite3 *db, const char *source, const char *version,
                                       int64_t now, struct error *err);
MUST_CHECK bool org_store_failure(sqlite3 *db, const char *source, const char *failure, int64_t now,
                                  struct error *err);
