/* The rules that share a posting, found by route. */
#include "authorizer/index_draft.h"

static const struct crowd_member gap = {NULL, UINT32_MAX};

/* Routes are hashes, so this spreads them evenly, and it keeps their order. */
static size_t place_of(size_t span, uint32_t route)
{
    return (size_t)((uint64_t)route * span >> 32);
}

const struct crowd *index_add_crowd(struct index *index, const struct entry *entries, size_t count)
{
    size_t span = entries[0].route == entries[count - 1].route ? 0 : count + count / 2;
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length = max_size(length, place_of(span, entries[i].route)) + 1;

    struct crowd *crowd = index_allocate(sizeof *crowd + length * sizeof *crowd->members);
    *crowd = (struct crowd){entries->rule, index->crowds, span};
    index->crowds = crowd;
    for (size_t i = 0; i < count; i++) {
        while (crowd->count < place_of(span, entries[i].route))
            crowd->members[crowd->count++] = gap;
        crowd->members[crowd->count++] = (struct crowd_member){entries[i].rule, entries[i].route};
        if (rule_precedes(entries[i].rule, crowd->first))
            crowd->first = entries[i].rule;
    }
    return crowd;
}

/* From a route's place on, the lower routes all come before the first gap. Many rules with one
 * route can push the rest far along, so the strides double. */
static size_t first_with_route(const struct crowd *crowd, uint32_t route)
{
    size_t place = place_of(crowd->span, route);
    for (size_t stride = 1; stride;) {
        size_t last = place + stride - 1;
        if (last < crowd->count && crowd->members[last].route < route) {
            place += stride;
            stride *= 2;
        } else {
            stride /= 2;
        }
    }
    return place;
}

void posting_each_rule(const struct posting *posting, const uint32_t *routes, size_t route_count,
                       void (*visit)(const struct rule *rule, void *context), void *context)
{
    if (!posting->crowded) {
        visit(posting->rule, context);
        return;
    }
    const struct crowd *crowd = posting->crowd;
    const struct crowd_member *members = crowd->members;
    for (size_t i = 0; !routes && i < crowd->count; i++) {
        if (members[i].rule)
            visit(members[i].rule, context);
    }
    for (size_t r = 0; routes && r < route_count; r++) {
        const char *place = (const char *)&members[place_of(crowd->span, routes[r])];
        __builtin_prefetch(place);
        __builtin_prefetch(place + CACHE_LINE);
    }
    for (size_t r = 0; routes && r < route_count; r++) {
        size_t i = first_with_route(crowd, routes[r]);
        for (; i < crowd->count && members[i].rule && members[i].route == routes[r]; i++) {
            rule_prefetch(members[i].rule);
            visit(members[i].rule, context);
        }
    }
}
