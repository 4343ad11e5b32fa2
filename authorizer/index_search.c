#include "authorizer/index_layout.h"

enum {
    LIKELY_LINES = 5, /* from a likely offset, within which nearly every node ends */
    BATCH_SIZE = 32,
};

/* The places in the name where the steps so far can have ended, as the number of bytes left before
 * each, falling. Carrying them all at once means that no node is visited twice. */
struct positions {
    size_t count;
    uint8_t items[HOST_NAME_LIMIT + 1];
};

struct walk {
    const struct index *index;
    const struct hashed_name *name;
    const struct search *search;
};

/* The children that one node may have for this name. Their slots are all fetched before any is
 * read. */
struct batch {
    const struct node *parent;
    const struct positions *positions;
    size_t count;
    struct probe {
        struct node_key key;
        uint64_t hash;
        size_t slot;
    } probes[BATCH_SIZE];
};

/* Lets the cache misses of several probes overlap. Most of them end at the tag. */
static void prefetch_tag(const struct index *index, size_t slot)
{
    __builtin_prefetch(&index->tags[slot]);
}

/* Inlined because GCC takes a function that only prefetches for one without effect. */
__attribute__((always_inline)) static inline void prefetch_node(const struct index *index,
                                                                size_t slot)
{
    if (!index->words_per_64_slots)
        return;
    const char *likely = (const char *)(index->words + likely_offset(index, slot));
    __builtin_prefetch(&index->offsets[slot]);
#pragma GCC unroll 8
    for (size_t line = 0; line < LIKELY_LINES; line++)
        __builtin_prefetch(likely + line * CACHE_LINE);
}

static const struct node *find_from(const struct index *index, size_t slot,
                                    const struct node_key *key, uint64_t hash)
{
    size_t mask = index->slot_mask;
    for (; index->tags[slot]; slot = (slot + 1) & mask) {
        if (index->tags[slot] != tag_of_hash(hash))
            continue;
        prefetch_node(index, slot);
        const struct node *node = (const struct node *)(index->words + index->offsets[slot]);
        __builtin_prefetch((const char *)node + CACHE_LINE);
        if (node->parent == key->parent && node->step == key->step &&
            slice_equal((struct slice){node->literal, node->literal_length}, key->literal))
            return node;
    }
    return NULL;
}

static const struct node *find_root(const struct index *index, const struct node_key *key,
                                    uint64_t hash)
{
    return find_from(index, hash & index->slot_mask, key, hash);
}

static void visit_posting(const struct posting *posting, const struct search *search)
{
    if (posting->conditional)
        posting_visit_in_force(posting, search);
    else
        search->visit(posting, search->context);
}

static void visit_postings(const struct posting *postings, size_t count, enum reach needed,
                           const struct search *search)
{
    uint16_t lowest = search->any_port ? 0 : search->port;
    uint16_t highest = search->any_port ? UINT16_MAX : search->port;
    while (count && lowest <= postings[count / 2].subtree_last_port) {
        const struct posting *root = &postings[count / 2];
        if (count > 1)
            visit_postings(postings, count / 2, needed, search);
        if (highest < root->first_port)
            return;
        if (lowest <= root->last_port && root->reach >= needed &&
            (root->traits & search->traits) == search->traits)
            visit_posting(root, search);
        count -= count / 2 + 1;
        postings = root + 1;
    }
}

/* For a root with no steps, which may be NULL. */
static void visit_leaf(const struct node *node, const struct search *search)
{
    if (node)
        visit_postings(node_postings(node), node->posting_count, REACH_NOTHING, search);
}

struct faulting {
    enum fault fault;
    const struct search *search;
};

static void pass_on_with_fault(const struct posting *posting, void *context)
{
    const struct faulting *faulting = context;
    struct posting marked = *posting;
    marked.fault = faulting->fault;
    faulting->search->visit(&marked, faulting->search->context);
}

/* Only the rules that would have counted, had they matched, make a failure matter. */
static void visit_with_fault(const struct node *node, enum fault fault, const struct search *search)
{
    struct faulting faulting = {fault, search};
    struct search marking = *search;
    marking.visit = pass_on_with_fault;
    marking.context = &faulting;
    visit_leaf(node, &marking);
}

static void try_regex(const struct regex_root *root, const void *context)
{
    const struct walk *walk = context;
    enum match match = regex_match(root->regex, walk->name->text);
    if (match == MATCH_YES)
        visit_leaf(root->node, walk->search);
    else if (match == MATCH_FAILED)
        visit_with_fault(root->node, FAULT_REGEX, walk->search);
}

static void search_regions(const struct index *index, enum geo_field field,
                           const struct search *search)
{
    uint32_t value;
    bool known = geo_find(search->geo, field, search->address, &value);
    struct node_key key = region_key((struct region){field, known ? value : 0});
    const struct node *node = find_root(index, &key, node_key_hash(&key));
    if (!known)
        visit_with_fault(node, fault_of_geo(field), search);
    else if (value)
        visit_leaf(node, search);
}

static void apply_wildcard(const char *name, uint64_t step, const struct positions *before,
                           struct positions *after)
{
    uint64_t set = step & STEP_SET;
    after->count = 0;
    for (size_t i = 0; i < before->count; i++) {
        uint8_t position = before->items[i];
        if (!set) {
            after->items[after->count++] = position;
        } else if (!(step & STEP_REPEATS)) {
            if (position && set & glob_set_of(name[position - 1]))
                after->items[after->count++] = position - 1;
        } else if (!after->count || position < after->items[after->count - 1]) {
            /* Otherwise the run from an earlier position has passed through this one. */
            after->items[after->count++] = position;
            while (position && set & glob_set_of(name[position - 1]))
                after->items[after->count++] = --position;
        }
    }
}

/* Whether there is room for the step's literal before `end`. */
static bool step_can_end_at(uint64_t step, size_t end)
{
    size_t length = step >> STEP_LENGTH_SHIFT;
    return step & STEP_ANCHORED ? end == length : end >= length;
}

static void visit_node(const struct walk *walk, const struct node *node,
                       const struct positions *positions);

/* A literal that occurs several times is found as often, and followed from the first only. */
static void follow_step(const struct walk *walk, const struct positions *before,
                        const struct node_key *key, const struct node *child)
{
    const char *name = walk->name->text.ptr;
    size_t length = key->literal.len;
    struct positions after;
    size_t kept = 0;
    apply_wildcard(name, key->step, before, &after);
    for (size_t i = 0; i < after.count; i++) {
        size_t end = after.items[i];
        if (!step_can_end_at(key->step, end) ||
            !slice_ends_with((struct slice){name, end}, key->literal))
            continue;
        if (kept == 0 && name + end - length != key->literal.ptr)
            return;
        after.items[kept++] = (uint8_t)(end - length);
    }
    after.count = kept;
    if (kept)
        visit_node(walk, child, &after);
}

static void run_batch(const struct walk *walk, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct probe *probe = &batch->probes[i];
        const struct node *child = find_from(walk->index, probe->slot, &probe->key, probe->hash);
        if (child)
            follow_step(walk, batch->positions, &probe->key, child);
    }
    batch->count = 0;
}

/* `ends` are the positions after the step's wildcard. */
static void add_probes(const struct walk *walk, struct batch *batch, uint64_t step,
                       const struct positions *ends)
{
    size_t length = step >> STEP_LENGTH_SHIFT;
    for (size_t i = 0; i < ends->count; i++) {
        if (!step_can_end_at(step, ends->items[i]))
            continue;
        struct slice literal = {walk->name->text.ptr + ends->items[i] - length, length};
        struct probe *probe = &batch->probes[batch->count++];
        probe->key = (struct node_key){batch->parent->number, step, literal};
        probe->hash = node_key_hash(&probe->key);
        probe->slot =
            child_slot(walk->index, &probe->key, probe->hash, batch->parent->has_only_child);
        prefetch_tag(walk->index, probe->slot);
        if (batch->count == BATCH_SIZE)
            run_batch(walk, batch);
    }
}

/* The recursion is as deep as a pattern has wildcards. */
static void visit_node(const struct walk *walk, const struct node *node,
                       const struct positions *positions)
{
    size_t left = positions->items[positions->count - 1];
    enum reach needed = left <= walk->name->first_label_length ? REACH_LABEL : REACH_NAME;
    visit_postings(node_postings(node), node->posting_count, left ? needed : REACH_NOTHING,
                   walk->search);

    const uint64_t *steps = node_steps(node);
    struct positions ends;
    struct batch batch;
    batch.parent = node;
    batch.positions = positions;
    batch.count = 0;
    for (size_t i = 0; i < node->step_count; i++) {
        if (i == 0 || (steps[i] ^ steps[i - 1]) & (STEP_SET | STEP_REPEATS))
            apply_wildcard(walk->name->text.ptr, steps[i], positions, &ends);
        add_probes(walk, &batch, steps[i], &ends);
    }
    run_batch(walk, &batch);
}

static void visit_root(const struct walk *walk, const struct node *root, size_t start)
{
    struct positions positions;
    positions.count = 1;
    positions.items[0] = (uint8_t)start;
    if (root)
        visit_node(walk, root, &positions);
}

static struct node_key suffix_key(const struct hashed_name *name, size_t start)
{
    return (struct node_key){PARENT_OF_NAMES, 0, slice_skip(name->text, start)};
}

void hashed_name_init(struct hashed_name *name, struct slice canonical)
{
    name->text = canonical;
    name->suffix_count = 0;
    for (size_t start = 0; start < canonical.len; start++) {
        if (start && canonical.ptr[start] != '.')
            continue;
        struct node_key key = suffix_key(name, start);
        name->starts[name->suffix_count] = (uint8_t)start;
        name->hashes[name->suffix_count++] = node_key_hash(&key);
    }
    name->first_label_length = name->suffix_count > 1 ? name->starts[1] : canonical.len;
}

static bool may_have_root(const struct index *index, const struct hashed_name *name, size_t suffix)
{
    return index->root_shapes & root_shape(name->suffix_count - max_size(suffix, 1), suffix > 0);
}

void index_search_name(const struct index *index, const struct hashed_name *name,
                       const struct search *search)
{
    struct walk walk = {index, name, search};
    for (size_t i = 0; i < name->suffix_count; i++) {
        if (!may_have_root(index, name, i))
            continue;
        prefetch_tag(index, name->hashes[i] & index->slot_mask);
        prefetch_node(index, name->hashes[i] & index->slot_mask);
    }
    visit_root(&walk, index->top, name->text.len);
    for (size_t i = 0; i < name->suffix_count; i++) {
        if (!may_have_root(index, name, i))
            continue;
        struct node_key key = suffix_key(name, name->starts[i]);
        visit_root(&walk, find_root(index, &key, name->hashes[i]), name->starts[i]);
    }
    if (index->regex_count)
        index_each_regex(index, name, try_regex, &walk);
}

void index_search_address(const struct index *index, const struct search *search)
{
    const struct address *address = search->address;
    const struct prefix_lengths *lengths = &index->prefixes[address_is_ipv4(address)];
    size_t count = lengths->count;
    struct cidr prefixes[COUNT_OF(lengths->items)];
    uint64_t hashes[COUNT_OF(lengths->items)];
    for (size_t i = 0; i < count; i++) {
        prefixes[i] = cidr_around(address, lengths->items[i]);
        struct node_key key = prefix_key(&prefixes[i]);
        hashes[i] = node_key_hash(&key);
        prefetch_tag(index, hashes[i] & index->slot_mask);
    }
    for (size_t i = 0; i < count; i++) {
        struct node_key key = prefix_key(&prefixes[i]);
        visit_leaf(find_root(index, &key, hashes[i]), search);
    }
    for (enum geo_field field = GEO_COUNTRY; field < GEO_FIELD_COUNT; field++) {
        if (index->has_regions[field])
            search_regions(index, field, search);
    }
}

void index_search_everything(const struct index *index, const struct search *search)
{
    if (index->top)
        visit_postings(node_postings(index->top), index->top->posting_count, REACH_NAME, search);
}
