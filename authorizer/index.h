/* The resources of some rules, compiled so that a search costs what the name's length does, however
 * many there are. An index never changes, and snapshots share it. index_layout.h shows the inside.
 */
#pragma once

#include "authorizer/authorizer.h"
#include "authorizer/geo.h"
#include "rules/rule.h"

#define CACHE_LINE ((size_t)64)

/* What a decision needs to know of a matching resource, without reading its rule. */
enum trait {
    TRAIT_DENY = 1 << 0,
    TRAIT_HTTP = 1 << 1,
    TRAIT_TCP = 1 << 2,
    TRAIT_UDP = 1 << 3,
    TRAIT_PRIVATE = 1 << 4,
    TRAIT_LITERAL = 1 << 5,       /* an address, a CIDR other than /0, or localhost itself */
    TRAIT_ONE_ADDRESS = 1 << 6,   /* exactly one address */
    TRAIT_MANY_READINGS = 1 << 7, /* a path pattern is not the same under every reading */
};

/* The rules that have the same resource with the same traits. */
struct posting {
    union {
        const struct rule *rule;
        const struct crowd *crowd; /* where there are several */
    };
    uint16_t first_port, last_port;
    uint16_t subtree_last_port;
    uint8_t traits;
    uint8_t reach : 2;
    bool crowded : 1;
    bool conditional : 1; /* its rules expire or have exceptions, so a search visits each alone */
    uint8_t fault : 2;
};

/* NULL, or why it is unknown whether a visited posting matches. That makes the decision an error.
 */
const char *posting_fault(const struct posting *posting);

/* Its members are sorted by route, so a request need not try the rules for other paths. Gaps keep
 * each at or just after a place that follows from its route. */
struct crowd {
    const struct rule *first; /* in the order of reporting */
    struct crowd *next;       /* of its index */
    size_t span;              /* of the places that routes lead to */
    size_t count;             /* gaps included */
    struct crowd_member {
        const struct rule *rule; /* NULL in a gap */
        uint32_t route;
    } members[];
};

/* Among many rules this one is not in the cache, and reading its fields and then the texts behind
 * them would wait for memory twice. */
static inline void rule_prefetch(const struct rule *rule)
{
    for (size_t offset = 0; offset <= sizeof *rule + 2 * CACHE_LINE; offset += CACHE_LINE)
        __builtin_prefetch((const char *)rule + offset);
}

static inline const struct rule *posting_first_rule(const struct posting *posting)
{
    return posting->crowded ? posting->crowd->first : posting->rule;
}

/* Calls `visit` for each rule that could match a path with these routes, or for every rule if
 * `routes` is NULL. */
void posting_each_rule(const struct posting *posting, const uint32_t *routes, size_t route_count,
                       void (*visit)(const struct rule *rule, void *context), void *context);

/* Finds the postings that cover `port` and have all of `traits`, less the rules that have expired
 * by the question's time or have an exception for its destination. */
struct search {
    uint16_t port;
    uint8_t traits;
    void (*visit)(const struct posting *posting, void *context);
    void *context;
    const struct question *question;
    bool any_port; /* `port` is ignored, and so are exceptions */

    /* For index_search_address. */
    const struct address *address;
    const struct geo *geo;
};

/* A name with the hashes of its suffixes, which are the same for every index. */
struct hashed_name {
    struct slice text;
    size_t first_label_length;
    size_t suffix_count;
    uint8_t starts[HOST_NAME_LIMIT / 2 + 1];
    uint64_t hashes[HOST_NAME_LIMIT / 2 + 1];
};

void hashed_name_init(struct hashed_name *name, struct slice canonical);

struct index;

/* `rules` is oldest first, and the index takes a reference to each. */
MUST_CHECK struct index *index_build(const struct rule *const *rules, size_t count);
struct index *index_ref(struct index *index);
void index_unref(struct index *index);

/* Oldest first. */
const struct rule *const *index_rules(const struct index *index, size_t *count);

/* The number of resources, which is what building it again would cost. */
size_t index_weight(const struct index *index);

/* None of these uses the heap, beyond regex_match. `**` is found by the first and the last, and the
 * second finds prefixes and regions. */
void index_search_name(const struct index *index, const struct hashed_name *name,
                       const struct search *search);
void index_search_address(const struct index *index, const struct search *search);
void index_search_everything(const struct index *index, const struct search *search);
