#include "proxyd/control/replay.h"

#include "common/text.h"
#include "proxyd/control/check.h"

/* Far above any trail's, and low enough that sums cannot overflow. */
#define COUNT_LIMIT (INT64_C(1) << 40)

static const char *const outcome_names[] = {
    [OUTCOME_DENIED] = "denied",
    [OUTCOME_OBSERVED] = "observed",
    [OUTCOME_ALLOWED] = "allowed",
};

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

enum outcome outcome_of(const struct verdict *verdict)
{
    if (!verdict->allowed)
        return OUTCOME_DENIED;
    return verdict->observed ? OUTCOME_OBSERVED : OUTCOME_ALLOWED;
}

static bool read_outcome(const char *name, enum outcome *outcome, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(outcome_names); i++) {
        *outcome = (enum outcome)i;
        if (strcmp(name, outcome_names[i]) == 0)
            return true;
    }
    return FAIL_INVALID(err, "'%s' is no outcome; give allowed, observed or denied",
                        SHOWN(slice_of(name)));
}

static void read_destination(struct recorded *recorded, const char *address)
{
    struct error fault;
    struct host host;
    struct slice target = slice_of(recorded->target);
    recorded->is_lookup = strcmp(recorded->type, "dns") == 0;
    recorded->is_well_formed = recorded->is_lookup
                                   ? host_parse(target, &recorded->destination.host, &fault)
                                   : destination_parse(target, 0, &recorded->destination, &fault);
    if (address && host_parse(slice_of(address), &host, &fault) && host.is_address) {
        recorded->has_address = true;
        recorded->address = host.address;
    }
}

bool recorded_read(const json_t *object, struct recorded *recorded, struct error *err)
{
    const char *outcome = NULL, *address = NULL;
    *recorded = (struct recorded){0};
    if (!JSON_READ(object, err, {"type", JSON_KIND_STRING, &recorded->type, true},
                   {"sandbox", JSON_KIND_STRING, &recorded->sandbox},
                   {"target", JSON_KIND_STRING, &recorded->target, true},
                   {"address", JSON_KIND_STRING, &address},
                   {"method", JSON_KIND_STRING, &recorded->method},
                   {"path", JSON_KIND_STRING, &recorded->path},
                   {"outcome", JSON_KIND_STRING, &outcome, true},
                   {"deny_kind", JSON_KIND_STRING, &recorded->deny_kind},
                   {"rule", JSON_KIND_STRING, &recorded->rule},
                   {"count", JSON_KIND_INTEGER, &recorded->count, true},
                   {"last_seen", JSON_KIND_STRING, &recorded->last_seen, true},
                   {"tunnels", JSON_KIND_INTEGER, &recorded->tunnels},
                   {"mixed", JSON_KIND_BOOL, &recorded->mixed},
                   {"inexact", JSON_KIND_BOOL, &recorded->inexact},
                   {"overridden", JSON_KIND_BOOL, &recorded->overridden}) ||
        !read_outcome(outcome, &recorded->outcome, err))
        return false;
    if (recorded->tunnels < 0 || recorded->tunnels > recorded->count ||
        recorded->count > COUNT_LIMIT)
        return FAIL_INVALID(err, "give a 'count' of at most 2^40, and 'tunnels' from 0 to that");
    read_destination(recorded, address);
    recorded->request =
        (struct http_question){slice_of(recorded->method), slice_of(recorded->path)};
    /* As the authorizer reads them. */
    if (!recorded->request.target.len || slice_equal(recorded->request.target, SLICE("*")))
        recorded->request.target = SLICE("/");
    return true;
}

bool recorded_is_kind(const struct recorded *recorded, enum deny_kind kind)
{
    return recorded->deny_kind && strcmp(recorded->deny_kind, deny_kind_name(kind)) == 0;
}

const struct http_question *recorded_request(const struct recorded *recorded)
{
    return recorded->method ? &recorded->request : NULL;
}

const struct address *recorded_address(const struct recorded *recorded)
{
    return recorded->has_address ? &recorded->address : NULL;
}

struct question recorded_question(const struct recorded *recorded, int64_t now)
{
    return (struct question){recorded->sandbox, &recorded->destination, PROTOCOL_TCP, now};
}

struct verdict recorded_replay(const struct recorded *recorded, const struct generation *generation,
                               int64_t now)
{
    if (recorded->is_lookup)
        return authorize_any_port(generation->snapshot, recorded->sandbox,
                                  &recorded->destination.host, recorded_address(recorded), now);
    const struct question question = recorded_question(recorded, now);
    struct verdict verdict = check_verdict(generation, &question, recorded_address(recorded),
                                           recorded_request(recorded));
    if (verdict.allowed && verdict.inspect && recorded_is_kind(recorded, DENY_UNINSPECTABLE))
        return (struct verdict){.kind = DENY_UNINSPECTABLE};
    return verdict;
}

json_t *recorded_describe(const struct recorded *recorded)
{
    return JSON_PACK("{s:s*, s:s, s:s, s:s*, s:s*}", "sandbox", recorded->sandbox, "type",
                     recorded->type, "target", recorded->target, "method", recorded->method, "path",
                     recorded->path);
}

void recorded_tally(json_t *row, int64_t count, const char *last_seen)
{
    const char *before = json_string_value(json_object_get(row, "last_seen"));
    json_put(row, "count", json_integer(json_integer_value(json_object_get(row, "count")) + count));
    if (!before || strcmp(before, last_seen) < 0)
        json_put(row, "last_seen", json_string(last_seen));
}

void recorded_group(json_t *groups, json_t *row, int64_t count, const char *last_seen)
{
    AUTO_FREE char *key = xcheck(json_dumps(row, JSON_COMPACT));
    if (!json_object_get(groups, key))
        json_put(groups, key, json_incref(row));
    json_decref(row);
    recorded_tally(json_object_get(groups, key), count, last_seen);
}

json_t *recorded_rows(json_t *groups)
{
    json_t *rows = JSON_PACK("[]");
    const char *key;
    json_t *row;
    json_object_foreach (groups, key, row)
        json_push(rows, json_incref(row));
    return rows;
}
