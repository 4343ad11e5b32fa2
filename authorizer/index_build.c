/* Builds an index in two passes: a draft of the trie, which index_pack.c then lays out. */
#include <stdlib.h>

#include "authorizer/index_draft.h"
#include "common/alloc.h"
#include "rules/path.h"

/* Finds or makes the draft. A new one has the number 0. */
static struct draft *intern(struct builder *builder, struct draft_key key, struct slice literal)
{
    char bytes[sizeof key + HOST_NAME_LIMIT];
    size_t length = sizeof key + literal.len;
    memcpy(mempcpy(bytes, &key, sizeof key), literal.ptr, literal.len);
    struct table_entry *found = table_find(&builder->drafts, (struct slice){bytes, length});
    if (found)
        return CONTAINER_OF(found, struct draft, in_table);

    struct draft *draft = xcheck(arena_alloc(&builder->arena, sizeof *draft + literal.len));
    *draft = (struct draft){.key = key};
    memcpy(draft->literal, literal.ptr, literal.len);
    struct slice kept = {(const char *)draft + offsetof(struct draft, key), length};
    return xcheck(table_add(&builder->drafts, &draft->in_table, kept) ? draft : NULL);
}

static struct draft *node_for(struct builder *builder, struct node_key key)
{
    struct draft *node = intern(builder, (struct draft_key){key.step, key.parent}, key.literal);
    if (!node->number) {
        node->number = FIRST_NODE_NUMBER + builder->node_count++;
        builder->most_bytes += node_head_size(key.literal.len);
    }
    return node;
}

static struct draft *child_for(struct builder *builder, struct draft *parent, uint64_t step,
                               struct slice literal)
{
    step |= (uint64_t)literal.len << STEP_LENGTH_SHIFT;
    struct draft *mark = intern(builder, (struct draft_key){step, parent->number, true}, SLICE(""));
    if (!mark->number) {
        mark->number = parent->number;
        mark->next_step = parent->next_step;
        parent->next_step = mark;
        parent->step_count++;
        builder->most_bytes += sizeof step;
    }
    struct draft *child = node_for(builder, (struct node_key){parent->number, step, literal});
    parent->child_count += !child->parent;
    child->parent = parent;
    return child;
}

/* Takes off the pattern's end what has no wildcard. */
static struct slice take_literal(struct slice *pattern)
{
    struct slice whole = *pattern;
    struct glob_token token;
    for (struct slice rest = whole; glob_take_last(&rest, &token) && token.is_literal;)
        *pattern = rest;
    return slice_skip(whole, pattern->len);
}

static struct draft *node_for_glob(struct builder *builder, struct slice pattern, uint8_t *reach)
{
    size_t stars = min_size(pattern.len, strspn(pattern.ptr, "*"));
    *reach = stars == 2 ? REACH_NAME : stars == 1 ? REACH_LABEL : REACH_NOTHING;
    pattern = slice_skip(pattern, stars);

    struct slice literal = take_literal(&pattern);
    struct slice partial_label = slice_head(literal, slice_find(literal, SLICE(".")));
    struct slice labels = slice_skip(literal, partial_label.len);
    struct draft *node = node_for(builder, (struct node_key){PARENT_OF_NAMES, 0, labels});
    if (partial_label.len)
        node = child_for(builder, node, 0, partial_label);

    struct glob_token wildcard;
    while (glob_take_last(&pattern, &wildcard)) {
        literal = take_literal(&pattern);
        bool anchored = pattern.len == 0 && *reach == REACH_NOTHING;
        uint64_t flags = (wildcard.repeats ? STEP_REPEATS : 0) | (anchored ? STEP_ANCHORED : 0);
        node = child_for(builder, node, wildcard.set | flags, literal);
    }
    return node;
}

static struct draft *node_for_prefix(struct builder *builder, const struct cidr *cidr,
                                     uint8_t *traits)
{
    struct prefix_lengths *lengths = &builder->index->prefixes[address_is_ipv4(&cidr->base)];
    if (!memchr(lengths->items, cidr->bits, lengths->count))
        lengths->items[lengths->count++] = cidr->bits;
    if (!cidr_is_whole_family(cidr))
        *traits |= TRAIT_LITERAL;
    if (cidr->bits == ADDRESS_BITS)
        *traits |= TRAIT_ONE_ADDRESS;
    return node_for(builder, prefix_key(cidr));
}

static void add_entry(struct builder *builder, struct draft *node, struct entry entry)
{
    entry.next = node->entries;
    node->entries = xcheck(arena_alloc(&builder->arena, sizeof entry));
    *node->entries = entry;
    builder->most_bytes += sizeof(struct posting);
}

static void add_region(struct builder *builder, struct region region, struct entry entry)
{
    builder->index->has_regions[region.field] = true;
    add_entry(builder, node_for(builder, region_key(region)), entry);
    add_entry(builder, node_for(builder, region_key((struct region){region.field, 0})), entry);
}

/* `entry` holds what comes from the rule. */
static void add_resource(struct builder *builder, const struct resource *resource,
                         struct entry entry)
{
    struct slice name = slice_of(resource->name);
    struct draft *node;
    entry.first_port = resource->first_port;
    entry.last_port = resource->last_port;
    if (resource_is_localhost(resource))
        entry.traits |= TRAIT_LITERAL;
    if (resource->kind == RESOURCE_GEO) {
        add_region(builder, resource->region, entry);
        return;
    }
    if (resource->kind == RESOURCE_CIDR)
        node = node_for_prefix(builder, &resource->cidr, &entry.traits);
    else if (resource->kind == RESOURCE_NAME)
        node = node_for(builder, (struct node_key){PARENT_OF_NAMES, 0, name});
    else if (resource->kind == RESOURCE_REGEX)
        node = node_for(builder, (struct node_key){PARENT_OF_REGEXES, 0, name});
    else
        node = node_for_glob(builder, name, &entry.reach);
    add_entry(builder, node, entry);
}

static void add_rule(struct builder *builder, const struct rule *rule)
{
    struct entry model = {.rule = rule, .conditional = rule->expires || rule->except.count};
    model.traits = (rule->deny ? TRAIT_DENY : 0) | (rule->private ? TRAIT_PRIVATE : 0) |
                   (rule->tcp ? TRAIT_TCP : 0) | (rule->udp ? TRAIT_UDP : 0);
    if (rule_is_http(rule)) {
        model.traits |= TRAIT_HTTP;
        model.route = path_pattern_route(rule->paths.items, rule->paths.count);
    }
    for (size_t i = 0; i < rule->paths.count; i++) {
        if (path_habits(slice_of(rule->paths.items[i])))
            model.traits |= TRAIT_MANY_READINGS;
    }
    for (size_t i = 0; i < rule->resources.count; i++) {
        struct resource resource;
        rule_resource(rule, i, &resource);
        add_resource(builder, &resource, model);
    }
    builder->index->weight += rule->resources.count;
}

struct index *index_build(const struct rule *const *rules, size_t count)
{
    struct index *index = xcalloc(1, sizeof *index + count * sizeof(struct rule *));
    struct builder builder = {.index = index};
    atomic_init(&index->references, 1);
    index->rule_count = count;
    for (size_t i = 0; i < count; i++) {
        index->rules[i] = rule_ref(rules[i]);
        add_rule(&builder, rules[i]);
    }
    index_pack(&builder);
    free(builder.sorted);
    table_free(&builder.drafts);
    arena_release(&builder.arena);
    return index;
}

struct index *index_ref(struct index *index)
{
    atomic_fetch_add_explicit(&index->references, 1, memory_order_relaxed);
    return index;
}

void index_unref(struct index *index)
{
    if (atomic_fetch_sub(&index->references, 1) != 1)
        return;
    for (size_t i = 0; i < index->rule_count; i++)
        rule_unref((struct rule *)index->rules[i]);
    for (size_t i = 0; i < index->regex_count; i++)
        regex_free(index->regexes[i].regex);
    free(index->regexes);
    for (struct crowd *crowd = index->crowds, *next; crowd; crowd = next) {
        next = crowd->next;
        free(crowd);
    }
    free(index->tags);
    free(index);
}

const struct rule *const *index_rules(const struct index *index, size_t *count)
{
    *count = index->rule_count;
    return index->rules;
}

size_t index_weight(const struct index *index)
{
    return index->weight;
}
