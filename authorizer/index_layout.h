/* The inside of an index: a trie of patterns read from right to left, whose nodes all sit in one
 * hash table under the key (parent, step, literal).
 *
 * A root holds a pattern's literal labels, so a name finds its roots with one probe a label. Each
 * step below takes one wildcard and the literal bytes to its left. A node lists only the distinct
 * shapes of its steps, so a million globs under one suffix cost a probe for each length of
 * literal. A pattern's leading star needs no step: it is the posting's reach.
 *
 *     api.x.com      "api.x.com"                                     reach NOTHING
 *     **.x.com       ".x.com"                                        reach NAME
 *     crl*.x.com     ".x.com" -> * "crl", anchored                   reach NOTHING
 *     *-db?.x.com    ".x.com" -> ? "-db"                             reach LABEL
 *     10.0.0.0/8     the 16 bytes of the base, with the prefix length for a step
 *     asn:13335      no literal, with the field and the value for a step; and again under the value
 *                    0, which finds all the rules that need a missing database
 *     re:a|b         its text. These roots are also listed by the labels that a match must end in
 *
 * A large index costs what its waits for memory do. Its nodes lie in the order of their slots, with
 * gaps that keep each near a place that follows from its hash, so that a slot and its node can be
 * fetched at once.
 */
#pragma once

#include "authorizer/index.h"
#include "common/table.h"
#include "rules/glob.h"

/* What may be left of the name, to the left of all that the steps matched. */
enum reach {
    REACH_NOTHING,
    REACH_LABEL, /* any bytes but a dot */
    REACH_NAME,
};

/* A step is a wildcard's set of bytes (empty if it has no wildcard), these flags, and the length of
 * its literal. */
#define STEP_SET ((UINT64_C(1) << GLOB_SET_BITS) - 1)
#define STEP_REPEATS (UINT64_C(1) << 40)
#define STEP_ANCHORED (UINT64_C(1) << 41) /* the literal must start the name */
#define STEP_LENGTH_SHIFT 48

/* The parents of roots. Real nodes are numbered after them, by slot. */
enum {
    PARENT_OF_NAMES,
    PARENT_OF_PREFIXES,
    PARENT_OF_REGIONS,
    PARENT_OF_REGEXES,
    FIRST_NODE_NUMBER,
};

enum fault {
    FAULT_NONE,
    FAULT_REGEX,
    FAULT_COUNTRY,
    FAULT_ASN,
};

struct node_key {
    uint32_t parent;
    uint64_t step;
    struct slice literal;
};

/* The literal is followed, aligned, by the postings and then the steps. The postings are sorted by
 * first port and form an interval tree, in which the middle of each range is its root. */
struct node {
    uint64_t step;
    uint32_t parent, number;
    uint32_t posting_count, step_count;
    uint8_t literal_length;
    bool has_only_child;
    char literal[];
};

struct prefix_lengths {
    size_t count;
    uint8_t items[ADDRESS_BITS + 1];
};

struct regex_root {
    uint64_t suffix_hash;
    struct regex *regex;
    const struct node *node;
};

struct index {
    atomic_size_t references;

    /* Open addressing. Most probes find nothing, and the tags keep those within the cache. */
    size_t slot_mask;
    uint8_t *tags;     /* 0 in an empty slot */
    uint32_t *offsets; /* of the nodes, in words */
    uint64_t *words;
    size_t words_per_64_slots; /* 0 in a small index, which has no gaps */

    uint64_t root_shapes;              /* the shape of each root of names */
    const struct node *top;            /* the root with no literal, or NULL */
    struct prefix_lengths prefixes[2]; /* those in use, by address_is_ipv4 */
    bool has_regions[GEO_FIELD_COUNT];
    struct regex_root *regexes; /* by suffix_hash */
    size_t regex_count;
    struct crowd *crowds;

    size_t weight;
    size_t rule_count;
    const struct rule *rules[];
};

static inline size_t node_head_size(size_t literal_length)
{
    size_t word = sizeof(uint64_t);
    return (offsetof(struct node, literal) + literal_length + word - 1) / word * word;
}

static inline struct posting *node_postings(const struct node *node)
{
    return (struct posting *)((char *)node + node_head_size(node->literal_length));
}

static inline uint64_t *node_steps(const struct node *node)
{
    return (uint64_t *)(node_postings(node) + node->posting_count);
}

static inline uint64_t node_key_hash(const struct node_key *key)
{
    uint64_t place = (key->step ^ key->step >> 29) * UINT64_C(0x9e3779b97f4a7c15) + key->parent;
    uint64_t hash = (table_hash(key->literal) ^ place) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 32;
}

/* The slot's node starts at this word or, as a rule, shortly after. */
static inline size_t likely_offset(const struct index *index, size_t slot)
{
    return slot * index->words_per_64_slots / 64;
}

/* Where the search for a child starts. An only child lies just after its parent, in memory that is
 * fetched already. */
static inline size_t child_slot(const struct index *index, const struct node_key *key,
                                uint64_t hash, bool is_only_child)
{
    return is_only_child ? key->parent - FIRST_NODE_NUMBER : hash & index->slot_mask;
}

/* A bit that whole names, or suffixes, share with those that have as many dots. */
static inline uint64_t root_shape(size_t dots, bool is_suffix)
{
    return UINT64_C(1) << (2 * dots + is_suffix) % 64;
}

static inline uint8_t tag_of_hash(uint64_t hash)
{
    uint8_t tag = (uint8_t)(hash >> 56);
    return tag ? tag : 1;
}

static inline struct node_key prefix_key(const struct cidr *cidr)
{
    return (struct node_key){
        PARENT_OF_PREFIXES, cidr->bits, {(const char *)cidr->base.bytes, sizeof cidr->base.bytes}};
}

static inline struct node_key region_key(struct region region)
{
    return (struct node_key){PARENT_OF_REGIONS, (uint64_t)region.field << 32 | region.value,
                             SLICE("")};
}

static inline enum fault fault_of_geo(enum geo_field field)
{
    return field == GEO_COUNTRY ? FAULT_COUNTRY : FAULT_ASN;
}

/* Visits each rule of a conditional posting that is in force, as a posting of its own. */
void posting_visit_in_force(const struct posting *posting, const struct search *search);

/* Calls `visit` for each regular expression that the name's ending does not rule out. */
void index_each_regex(const struct index *index, const struct hashed_name *name,
                      void (*visit)(const struct regex_root *root, const void *context),
                      const void *context);
