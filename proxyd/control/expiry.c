#include "proxyd/control/expiry.h"

#include "authorizer/snapshot.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"
#include "proxyd/control/change.h"
#include "proxyd/control/org_state.h"
#include "rules/store.h"

/* Stored times are all in UTC and of one length, so they sort as text. */
#define EXPIRES "json_extract(definition, '$.expires')"
#define SELECT_EXPIRING(decision)                                                                  \
    "SELECT " EXPIRES ", id FROM rules WHERE " EXPIRES " IS NOT NULL"                              \
    " AND json_extract(definition, '$.decision') = '" decision "' ORDER BY 1"
#define LONGEST_TTL (3650 * DAY)
#define GLANCE (250 * MILLISECOND)

enum {
    MOST_RECORDED_RULES = 100,
};

const char expiry_migration_1[] =
    "CREATE INDEX rules_by_expiry ON rules (" EXPIRES ") WHERE " EXPIRES " IS NOT NULL;";

bool expiry_set(json_t *definition, const char *ttl, int64_t now, struct error *err)
{
    int64_t duration;
    if (!duration_parse(slice_of(ttl), &duration, err))
        return FAIL_PREFIX(err, "--ttl");
    if (duration == 0 || duration > LONGEST_TTL)
        return FAIL_INVALID(err,
                            "a rule cannot last '%s'; give --ttl more than 0 and at most 3650d, or "
                            "leave it out for a rule that stays",
                            SHOWN(slice_of(ttl)));
    if (json_is_string(json_object_get(definition, "expires")))
        return FAIL_INVALID(err, "both 'ttl' and 'expires' were given; leave one out");
    json_put(definition, "expires", json_timestamp(now + duration));
    return true;
}

static void lower(int64_t *time, int64_t to)
{
    if (!*time || to < *time)
        *time = to;
}

static bool read_time(sqlite3_stmt *row, void *time, struct error *err)
{
    return clock_parse(db_column_bytes(row, 0), time) ||
           FAIL(err, ERROR_INTERNAL, "a stored rule's expiry is damaged");
}

/* A generation's `deny_ends` maps each id to an array of these two. */
enum deny_end {
    BY_WALL,
    SINCE_BOOT,
};

static int64_t end_of(const json_t *ends, enum deny_end clock)
{
    return json_integer_value(json_array_get(ends, clock));
}

struct survey {
    const json_t *known;
    json_t *found;
};

static bool read_deny(sqlite3_stmt *row, void *context, struct error *err)
{
    const struct survey *survey = context;
    const char *id = db_column_text(row, 1);
    int64_t expires;
    if (!read_time(row, &expires, err))
        return false;
    int64_t since_boot = clock_since_boot(); /* first, so that it does not end after `expires` */
    const json_t *known = json_object_get(survey->known, id);
    int64_t end = known && end_of(known, BY_WALL) == expires ? end_of(known, SINCE_BOOT)
                                                             : since_boot + expires - clock_wall();
    json_put(survey->found, id, JSON_PACK("[I, I]", (json_int_t)expires, (json_int_t)end));
    return true;
}

/* An organisation's rules stay in its document once they have expired, so those are passed over. */
static void lower_to_next(const struct org_policy *policy, int64_t now, int64_t *time)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        int64_t expires = policy->rules[i]->expires;
        if (expires > now)
            lower(time, expires);
    }
}

bool expiry_schedule(sqlite3 *db, const struct generation *current, struct generation *draft,
                     struct error *err)
{
    struct survey denies = {current ? current->deny_ends : NULL, JSON_PACK("{}")};
    json_decref(draft->deny_ends);
    draft->deny_ends = denies.found;
    draft->next_expiry = 0;
    if (!db_query(db, SELECT_EXPIRING("deny"), NULL, read_deny, &denies, err) ||
        !db_query(db, SELECT_EXPIRING("allow") " LIMIT 1", NULL, read_time, &draft->next_expiry,
                  err))
        return false;
    const struct org_document *document = draft->org ? draft->org->document : NULL;
    for (size_t i = 0; document && i < document->policy_count; i++)
        lower_to_next(&document->policies[i], clock_wall(), &draft->next_expiry);
    return true;
}

int64_t expiry_next(const struct generation *generation)
{
    int64_t next = generation->next_expiry, now = clock_wall(), since_boot = clock_since_boot();
    const char *id;
    const json_t *ends;
    json_object_foreach (generation->deny_ends, id, ends) {
        int64_t expires = end_of(ends, BY_WALL), left = end_of(ends, SINCE_BOOT) - since_boot;
        /* A wrong clock may be set back, which would stretch a long wait on it. */
        bool overtaken = expires <= now && left > 0;
        lower(&next, overtaken ? now + GLANCE : expires);
    }
    return next;
}

bool expiry_is_held(const struct generation *generation, const char *id)
{
    const json_t *ends = json_object_get(generation->deny_ends, id);
    return ends && clock_since_boot() < end_of(ends, SINCE_BOOT);
}

static bool read_id(sqlite3_stmt *row, void *ids, struct error *err)
{
    (void)err;
    json_push(ids, json_text(db_column_bytes(row, 0)));
    return true;
}

static void record_removal(struct change *change)
{
    const struct rule_changes *changes = &change->rules;
    const struct rule *only = changes->count == 1 ? changes->items[0].rule : NULL;
    json_t *removed = JSON_PACK("[]");
    for (size_t i = 0; i < min_size(changes->count, MOST_RECORDED_RULES); i++)
        json_push(removed, rule_to_json(changes->items[i].rule));
    change_made(change, only ? only->id : NULL, only ? only->sandbox : NULL,
                JSON_PACK("{s:o, s:I}", "removed", removed, "count", (json_int_t)changes->count));
}

json_t *op_rules_expire(struct call *call, struct error *err)
{
    char now[TIMESTAMP_SIZE];
    json_auto_t *ids = JSON_PACK("[]");
    if (!db_query(call->db, "SELECT id FROM rules WHERE " EXPIRES " <= ?",
                  DB_ARGS(db_text(clock_format(call->now, now))), read_id, ids, err))
        return NULL;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!expiry_is_held(call->current, id) &&
            !rule_store_remove(call->db, id, &call->change->rules, err))
            return NULL;
    }
    if (call->change->rules.count)
        record_removal(call->change);
    else /* it was an organisation's: nothing to remove, but connections to review */
        call->change->refreshes = true;
    return JSON_PACK("{}");
}

json_t *op_rules_lapse(struct call *call, struct error *err)
{
    (void)err;
    struct generation *draft = call->change->draft;
    snapshot_unref(draft->snapshot);
    draft->snapshot = NULL;
    call->change->refreshes = true;
    return JSON_PACK("{}");
}
