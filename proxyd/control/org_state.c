#include "proxyd/control/org_state.h"

#include <stdlib.h>

#include "authorizer/governance.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "proxyd/control/org_source.h"
#include "rules/org_envelope.h"

/* Two tables of one row at most, so that a confirmation does not rewrite the document. */
const char org_state_migration_1[] =
    "CREATE TABLE org_document (id INTEGER PRIMARY KEY, source TEXT NOT NULL, org TEXT NOT NULL,"
    " serial INTEGER NOT NULL, digest TEXT NOT NULL, received BLOB NOT NULL);"
    "CREATE TABLE org_sync (confirmed_at INTEGER NOT NULL, confirmed_by TEXT, version TEXT,"
    " failed_source TEXT, failure TEXT);"
    "INSERT INTO org_sync (confirmed_at) VALUES (0);";

static char *copy_of(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static struct governance *compile(const struct org_document *document)
{
    size_t count = document ? document->policy_count : 0;
    AUTO_FREE struct governed_policy *policies = xcalloc(count, sizeof *policies);
    for (size_t i = 0; i < count; i++) {
        const struct org_policy *policy = &document->policies[i];
        policies[i] = (struct governed_policy){
            .profiles = {(const char *const *)policy->profiles, policy->profile_count},
            .approval = policy->approval,
            .rules = policy->rules,
            .rule_count = policy->rule_count,
        };
    }
    return governance_new(policies, count, document && document->observe);
}

static struct org_state *state_of(struct org_document *document, struct governance *governance)
{
    struct org_state *state = xcalloc(1, sizeof *state);
    atomic_init(&state->references, 1);
    state->document = document;
    state->governance = governance;
    return state;
}

struct org_state *org_state_new(struct org_document *document)
{
    return state_of(document, compile(document));
}

struct org_state *org_state_ref(struct org_state *state)
{
    if (state)
        atomic_fetch_add(&state->references, 1);
    return state;
}

void org_state_unref(struct org_state *state)
{
    if (!state || atomic_fetch_sub(&state->references, 1) > 1)
        return;
    governance_unref(state->governance);
    org_document_unref(state->document);
    free(state->source);
    free(state->key);
    free(state->version);
    free(state->failure);
    free(state);
}

bool org_state_suits(const struct org_state *state, const struct settings *settings)
{
    return state && slice_equal(slice_of(state->source), slice_of(settings->org_source)) &&
           slice_equal(slice_of(state->key), slice_of(settings->org_key));
}

int64_t org_state_stale_at(const struct generation *generation)
{
    int64_t max_age = generation->settings->org_max_age;
    if (!generation->org->document)
        return 0;
    return max_age ? generation->org->confirmed_at + max_age : INT64_MAX;
}

static bool read_sync(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)err;
    struct org_state *state = context;
    state->confirmed_at = sqlite3_column_int64(row, 0);
    state->version = state->document ? copy_of(db_column_text(row, 1)) : NULL;
    state->failure = copy_of(db_column_text(row, 2));
    return true;
}

bool org_state_renew(sqlite3 *db, struct generation *draft, const struct org_state *holder,
                     struct error *err)
{
    struct org_state *state =
        state_of(org_document_ref(holder->document), governance_ref(holder->governance));
    state->source = xstrdup(draft->settings->org_source);
    state->key = copy_of(draft->settings->org_key);
    org_state_unref(draft->org);
    draft->org = state;
    /* A clock that was once far ahead may have left a confirmation in the future. */
    return db_query(db,
                    "SELECT min(confirmed_at, ?2), iif(confirmed_by = ?1, version, NULL),"
                    " iif(failed_source = ?1, failure, NULL) FROM org_sync",
                    DB_ARGS(db_text(state->source), db_integer(clock_wall())), read_sync, state,
                    err);
}

struct recall {
    const struct settings *settings;
    struct org_document *document;
};

/* One that does not pass now, as after a change of key, counts as none: everything is denied until
 * a sync brings one that does. A signed one outlives a move of the source. */
static bool recall_document(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)err;
    struct recall *recall = context;
    const struct settings *settings = recall->settings;
    struct error ignored;
    if (settings->org_key || slice_equal(db_column_bytes(row, 0), slice_of(settings->org_source)))
        recall->document = org_envelope_open(db_column_bytes(row, 1), settings->org_source,
                                             settings->org_key, &ignored);
    return true;
}

static bool load(sqlite3 *db, struct generation *draft, struct error *err)
{
    struct recall recall = {.settings = draft->settings};
    bool ok = org_source_check_key(draft->settings, err) &&
              db_query(db, "SELECT source, received FROM org_document", NULL, recall_document,
                       &recall, err);
    struct org_state *holder = org_state_new(recall.document);
    ok = ok && org_state_renew(db, draft, holder, err);
    org_state_unref(holder);
    return ok;
}

bool org_state_settle(sqlite3 *db, struct generation *draft, struct error *err)
{
    if (!draft->settings->org_source) {
        org_state_unref(draft->org);
        draft->org = NULL;
    } else if (!org_state_suits(draft->org, draft->settings) && !load(db, draft, err)) {
        return false;
    }
    const struct org_document *document = draft->org ? draft->org->document : NULL;
    const struct settings *pinned =
        settings_pin(draft->settings, document ? document->settings : NULL, err);
    if (!pinned)
        return false;
    settings_release(draft->settings);
    draft->settings = pinned;
    return true;
}

static bool compare_serial(sqlite3_stmt *row, void *context, struct error *err)
{
    return org_document_check_follows(context, sqlite3_column_int64(row, 0),
                                      db_column_bytes(row, 1), err);
}

bool org_store_check_serial(sqlite3 *db, const char *source, const struct org_document *document,
                            struct error *err)
{
    return db_query(db, "SELECT serial, digest FROM org_document WHERE source = ? OR org = ?",
                    DB_ARGS(db_text(source), db_text(document->org)), compare_serial,
                    (void *)document, err) ||
           FAIL_PREFIX(err, "%s", source);
}

bool org_store_document(sqlite3 *db, const char *source, const struct org_document *document,
                        struct slice received, struct error *err)
{
    return db_run(db, "REPLACE INTO org_document VALUES (1, ?, ?, ?, ?, ?)",
                  DB_ARGS(db_text(source), db_text(document->org), db_integer(document->serial),
                          db_text(document->digest), db_blob(received)),
                  err);
}

bool org_store_confirmation(sqlite3 *db, const char *source, const char *version, int64_t now,
                            struct error *err)
{
    return db_run(db,
                  "UPDATE org_sync SET confirmed_at = ?, confirmed_by = ?, version = nullif(?, ''),"
                  " failed_source = NULL, failure = NULL",
                  DB_ARGS(db_integer(now), db_text(source), db_text(version)), err);
}

/* A confirmation in the future is brought back for good, or each failure would read it as fresh. */
bool org_store_failure(sqlite3 *db, const char *source, const char *failure, int64_t now,
                       struct error *err)
{
    return db_run(db,
                  "UPDATE org_sync SET failed_source = ?, failure = ?,"
                  " confirmed_at = min(confirmed_at, ?)",
                  DB_ARGS(db_text(source), db_text(failure), db_integer(now)), err);
}
