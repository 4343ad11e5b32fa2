/* Lays out the drafts of an index as the nodes that a search reads. */
#include <stdlib.h>
#include <sys/mman.h>

#include "authorizer/index_draft.h"
#include "common/alloc.h"

#define HUGE_PAGE (2 * MIB)

enum {
    FEWEST_NODES_WITH_GAPS = 16384, /* fewer stay in the cache */
    DRAFTS_AHEAD = 32,
};

/* Equal for entries that share a posting, and ordered by first port. */
static uint64_t posting_order(const struct entry *entry)
{
    return (uint64_t)entry->first_port << 32 | (uint64_t)entry->last_port << 16 |
           (uint64_t)entry->traits << 8 | (uint64_t)entry->conditional << 2 | entry->reach;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (posting_order(a) != posting_order(b))
        return posting_order(a) < posting_order(b) ? -1 : 1;
    return (a->route > b->route) - (a->route < b->route);
}

/* Leaves the node's entries in `builder->sorted`, and returns their number. */
static size_t sort_entries(struct builder *builder, const struct draft *draft)
{
    size_t count = 0;
    for (const struct entry *entry = draft->entries; entry; entry = entry->next) {
        if (count == builder->sorted_capacity) {
            builder->sorted_capacity = 2 * count + 1;
            builder->sorted =
                xreallocarray(builder->sorted, builder->sorted_capacity, sizeof *entry);
        }
        builder->sorted[count++] = *entry;
    }
    if (count > 1)
        qsort(builder->sorted, count, sizeof *builder->sorted, compare_entries);
    return count;
}

static struct posting make_posting(struct index *index, const struct entry *entries, size_t count)
{
    struct posting posting = {.rule = entries->rule,
                              .first_port = entries->first_port,
                              .last_port = entries->last_port,
                              .traits = entries->traits,
                              .reach = entries->reach,
                              .crowded = count > 1,
                              .conditional = entries->conditional};
    if (posting.crowded)
        posting.crowd = index_add_crowd(index, entries, count);
    return posting;
}

/* Returns the highest port of the range. */
static uint16_t mark_subtrees(struct posting *postings, size_t count)
{
    if (count == 0)
        return 0;
    struct posting *root = &postings[count / 2];
    size_t below = max_size(mark_subtrees(postings, count / 2),
                            mark_subtrees(root + 1, count - count / 2 - 1));
    root->subtree_last_port = (uint16_t)max_size(below, root->last_port);
    return root->subtree_last_port;
}

static void pack_postings(struct builder *builder, const struct draft *draft, struct node *node)
{
    size_t count = sort_entries(builder, draft);
    const struct entry *sorted = builder->sorted;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && posting_order(&sorted[end]) == posting_order(&sorted[start]))
            end++;
        node_postings(node)[node->posting_count++] =
            make_posting(builder->index, &sorted[start], end - start);
    }
    mark_subtrees(node_postings(node), node->posting_count);
}

static struct slice literal_of(const struct draft *draft)
{
    return slice_skip(draft->in_table.key, sizeof draft->key);
}

static void note_root(struct index *index, const struct node *root)
{
    size_t dots = 0;
    for (size_t i = 0; i < root->literal_length; i++)
        dots += root->literal[i] == '.';
    if (root->literal_length)
        index->root_shapes |= root_shape(dots, root->literal[0] == '.');
    else
        index->top = root;
}

static void pack_node(struct builder *builder, const struct draft *draft)
{
    struct index *index = builder->index;
    struct slice literal = literal_of(draft);
    struct node *node = (struct node *)(index->words + builder->used_words);
    *node = (struct node){.step = draft->key.step,
                          .parent = draft->key.parent,
                          .number = draft->number,
                          .step_count = draft->step_count,
                          .has_only_child = draft->child_count == 1,
                          .literal_length = (uint8_t)literal.len};
    memcpy(node->literal, literal.ptr, literal.len);
    pack_postings(builder, draft, node);
    uint64_t *end = node_steps(node);
    for (const struct draft *mark = draft->next_step; mark; mark = mark->next_step)
        *end++ = mark->key.step;
    if (node->parent == PARENT_OF_NAMES)
        note_root(index, node);
    if (node->parent == PARENT_OF_REGEXES)
        index_add_regex(index, node);
    builder->used_words = (size_t)(end - index->words);
}

/* Probes land anywhere, so with small pages each would miss the TLB as well as the cache. */
void *index_allocate(size_t size)
{
    if (size < HUGE_PAGE)
        return xcheck(malloc(size));
    size = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *memory = xcheck(aligned_alloc(HUGE_PAGE, size));
    (void)madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

/* Sets the tags, numbers the drafts anew (parents come first), and returns that of each slot. */
static const struct draft **assign_slots(const struct builder *builder)
{
    struct index *index = builder->index;
    size_t slots = index->slot_mask + 1;
    const struct draft **drafts = index_allocate(slots * sizeof(struct draft *));
    memset(index->tags, 0, slots);
    TABLE_EACH (in_table, &builder->drafts) {
        struct draft *draft = CONTAINER_OF(in_table, struct draft, in_table);
        if (draft->key.is_mark)
            continue;
        const struct draft *parent = draft->parent;
        if (parent)
            draft->key.parent = parent->number;
        struct node_key key = {draft->key.parent, draft->key.step, literal_of(draft)};
        uint64_t hash = node_key_hash(&key);
        size_t slot = child_slot(index, &key, hash, parent && parent->child_count == 1);
        while (index->tags[slot])
            slot = (slot + 1) & index->slot_mask;
        index->tags[slot] = tag_of_hash(hash);
        drafts[slot] = draft;
        draft->number = (uint32_t)(FIRST_NODE_NUMBER + slot);
    }
    return drafts;
}

static void pack_nodes(struct builder *builder, size_t gap_words)
{
    struct index *index = builder->index;
    AUTO_FREE const struct draft **drafts = assign_slots(builder);
    for (size_t slot = 0; slot <= index->slot_mask; slot++) {
        size_t ahead = (slot + DRAFTS_AHEAD) & index->slot_mask;
        for (size_t line = 0; index->tags[ahead] && line < 3; line++)
            __builtin_prefetch((const char *)drafts[ahead] + line * CACHE_LINE);
        if (!index->tags[slot])
            continue;
        size_t wanted = max_size(likely_offset(index, slot), builder->used_words);
        size_t gap = min_size(wanted - builder->used_words, gap_words);
        gap_words -= gap;
        builder->used_words += gap;
        INVARIANT(builder->used_words <= UINT32_MAX);
        index->offsets[slot] = (uint32_t)builder->used_words;
        pack_node(builder, drafts[slot]);
    }
}

void index_pack(struct builder *builder)
{
    struct index *index = builder->index;
    size_t slots = 8;
    while (slots < 2 * (size_t)builder->node_count)
        slots *= 2;
    size_t words = builder->most_bytes / sizeof *index->words;
    size_t gap_words = builder->node_count < FEWEST_NODES_WITH_GAPS ? 0 : words / 2;
    words += gap_words;
    size_t table_size = slots * (sizeof *index->tags + sizeof *index->offsets);
    index->slot_mask = slots - 1;
    index->words_per_64_slots = gap_words ? words * 64 / slots : 0;
    index->tags = index_allocate(table_size + words * sizeof *index->words);
    index->offsets = (uint32_t *)(index->tags + slots);
    index->words = (uint64_t *)(index->offsets + slots);
    pack_nodes(builder, gap_words);
    index_sort_regexes(index);
}
