/* An index while it is built. */
#pragma once

#include "authorizer/index_layout.h"
#include "common/arena.h"

/* One resource of one rule. */
struct entry {
    struct entry *next;
    const struct rule *rule;
    uint32_t route;
    uint16_t first_port, last_port;
    uint8_t traits, reach;
    bool conditional;
};

/* A node, or the mark that a node has a step. */
struct draft {
    struct table_entry in_table;
    struct entry *entries;
    struct draft *next_step; /* from a node through its marks */
    const struct draft *parent;
    uint32_t number; /* by age, until it has a slot */
    uint32_t step_count, child_count;
    struct draft_key {
        uint64_t step;
        uint32_t parent;
        uint32_t is_mark;
    } key;
    char literal[]; /* the table's key runs on into it */
};

_Static_assert(offsetof(struct draft, literal) ==
                   offsetof(struct draft, key) + sizeof(struct draft_key),
               "the key and the literal are adjacent");

struct builder {
    struct index *index;
    struct arena arena;
    struct table drafts;
    uint32_t node_count;
    size_t most_bytes; /* entries that share a posting will need fewer */
    size_t used_words;
    struct entry *sorted;
    size_t sorted_capacity;
};

/* Fills the index from the drafts, whose table can then no longer be searched. */
void index_pack(struct builder *builder);

/* Memory for a table that is read at random places. It is freed with free. */
void *index_allocate(size_t size);

/* `entries` is sorted by route. The index owns the crowd. */
const struct crowd *index_add_crowd(struct index *index, const struct entry *entries, size_t count);

/* Lists the root of a regular expression. The list is to be sorted once all are added. */
void index_add_regex(struct index *index, const struct node *node);
void index_sort_regexes(struct index *index);
