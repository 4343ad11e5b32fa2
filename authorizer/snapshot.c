#include "authorizer/snapshot.h"

#include <stdlib.h>

#include "authorizer/snapshot_search.h"
#include "common/alloc.h"

enum {
    SHORTEST_ID_PREFIX = 4,
};

static int compare_sandboxes(const struct rule *a, const struct rule *b)
{
    return strcmp(a->sandbox ? a->sandbox : "", b->sandbox ? b->sandbox : "");
}

static int compare_places(const struct rule *a, const struct rule *b)
{
    int order = compare_sandboxes(a, b);
    return order ? order : scope_compare_ages(&a, &b);
}

/* Sorts pointers into a list of changes. Those to one rule stay in the order they were made. */
static int compare_changes(const void *left, const void *right)
{
    const struct rule_change *a = *(const struct rule_change *const *)left;
    const struct rule_change *b = *(const struct rule_change *const *)right;
    int order = compare_places(a->rule, b->rule);
    return order ? order : (a > b) - (a < b);
}

/* The last change to each rule, by sandbox and then by age. */
static struct rule_change *last_changes(const struct rule_changes *changes, size_t *count)
{
    AUTO_FREE const struct rule_change **sorted = xcalloc(changes->count, sizeof(void *));
    struct rule_change *last = xcalloc(changes->count, sizeof *last);
    bool in_order = true; /* as a long list of global rules is, from the store or a file */
    for (size_t i = 0; i < changes->count; i++) {
        sorted[i] = &changes->items[i];
        in_order = in_order && (i == 0 || compare_changes(&sorted[i - 1], &sorted[i]) < 0);
    }
    if (!in_order)
        qsort(sorted, changes->count, sizeof(void *), compare_changes);
    *count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (i + 1 == changes->count || compare_places(sorted[i]->rule, sorted[i + 1]->rule) != 0)
            last[(*count)++] = *sorted[i];
    }
    return last;
}

static void edit_scope(struct snapshot *snapshot, const struct rule_change *changes, size_t count)
{
    const char *sandbox = changes->rule->sandbox;
    const struct scope *previous =
        sandbox ? scope_map_find(snapshot->sandboxes, sandbox) : snapshot->shared;
    struct scope *scope = scope_edit(previous, changes, count);
    snapshot->rule_count -= previous ? previous->rule_count : 0;
    snapshot->rule_count += scope ? scope->rule_count : 0;
    if (sandbox) {
        struct scope_map *map = scope_map_with(snapshot->sandboxes, sandbox, scope);
        scope_map_unref(snapshot->sandboxes);
        snapshot->sandboxes = map;
    } else {
        scope_unref(snapshot->shared);
        snapshot->shared = scope;
    }
}

static void apply_changes(struct snapshot *snapshot, const struct rule_changes *changes)
{
    size_t count;
    AUTO_FREE struct rule_change *last = last_changes(changes, &count);
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && compare_sandboxes(last[start].rule, last[end].rule) == 0)
            end++;
        edit_scope(snapshot, &last[start], end - start);
    }
}

static void set_government(struct snapshot *snapshot, const struct snapshot_options *options)
{
    snapshot->governance = governance_ref(options->governance);
    snapshot->stale_at = options->stale_at;
    snapshot->stale_reason = options->stale_reason ? xstrdup(options->stale_reason) : NULL;
    snapshot->standings = xcalloc(options->standing_count, sizeof(struct standing));
    snapshot->standing_count = options->standing_count;
    for (size_t i = 0; i < options->standing_count; i++) {
        const struct standing *given = &options->standings[i];
        snapshot->standings[i] =
            (struct standing){xstrdup(given->sandbox), xstrdup(given->profile), given->observe};
    }
    qsort(snapshot->standings, snapshot->standing_count, sizeof(struct standing), standing_compare);
}

static void free_government(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->standing_count; i++) {
        free((char *)snapshot->standings[i].sandbox);
        free((char *)snapshot->standings[i].profile);
    }
    free(snapshot->standings);
    free(snapshot->stale_reason);
    governance_unref(snapshot->governance);
}

struct snapshot *snapshot_edit(const struct snapshot *previous, const struct rule_changes *changes,
                               const struct snapshot_options *options)
{
    static const struct snapshot_options defaults = {.recheck_addresses = true};
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    atomic_init(&snapshot->references, 1);
    if (previous && !options) {
        snapshot->guard = guard_ref(previous->guard);
        snapshot->geo = geo_ref(previous->geo);
        snapshot->recheck_addresses = previous->recheck_addresses;
        set_government(snapshot, &(struct snapshot_options){
                                     .governance = previous->governance,
                                     .stale_at = previous->stale_at,
                                     .stale_reason = previous->stale_reason,
                                     .standings = previous->standings,
                                     .standing_count = previous->standing_count,
                                 });
    } else {
        options = options ? options : &defaults;
        snapshot->guard = guard_new(options);
        snapshot->geo = geo_ref(options->geo);
        snapshot->recheck_addresses = options->recheck_addresses;
        set_government(snapshot, options);
    }
    if (previous && !(changes && changes->cleared)) {
        snapshot->shared = scope_ref(previous->shared);
        snapshot->sandboxes = scope_map_ref(previous->sandboxes);
        snapshot->rule_count = previous->rule_count;
    }
    if (changes)
        apply_changes(snapshot, changes);
    return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
    atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    return snapshot;
}

void snapshot_unref(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) != 1)
        return;
    scope_unref(snapshot->shared);
    scope_map_unref(snapshot->sandboxes);
    guard_unref(snapshot->guard);
    geo_unref(snapshot->geo);
    free_government(snapshot);
    free(snapshot);
}

size_t snapshot_rule_count(const struct snapshot *snapshot)
{
    return snapshot->rule_count;
}

struct geo *snapshot_geo(const struct snapshot *snapshot)
{
    return snapshot->geo;
}

bool snapshot_is_governed(const struct snapshot *snapshot)
{
    return snapshot->governance != NULL;
}

bool snapshot_rule_is_active(const struct snapshot *snapshot, const struct rule *rule)
{
    return !snapshot->governance || rule->deny || rule->provenance.source == RULE_ORG ||
           rule->provenance.created_via == CREATED_VIA_APPROVAL;
}

struct selection {
    bool (*accepts)(const struct rule *rule, const char *text); /* NULL accepts all */
    const char *text;
    struct rule_list list;
};

static void select_from_scope(const struct scope *scope, void *context)
{
    struct selection *selection = context;
    struct rule_list *list = &selection->list;
    for (size_t i = 0; scope && i < scope->index_count; i++) {
        size_t count;
        const struct rule *const *rules = index_rules(scope->indexes[i], &count);
        for (size_t r = 0; r < count; r++) {
            if (selection->accepts && !selection->accepts(rules[r], selection->text))
                continue;
            list->items = xgrow(list->items, list->count, sizeof(struct rule *));
            list->items[list->count++] = rules[r];
        }
    }
}

/* The shared rules, and those of `sandbox` unless it is NULL. */
static void select_stored(const struct snapshot *snapshot, const char *sandbox,
                          struct selection *selection)
{
    select_from_scope(snapshot->shared, selection);
    if (sandbox)
        select_from_scope(scope_map_find(snapshot->sandboxes, sandbox), selection);
}

static void select_from_circle(const struct circle *circle, struct selection *selection)
{
    select_from_scope(circle->free, selection);
    select_from_scope(circle->gated, selection);
}

static void select_governed(const struct snapshot *snapshot, const char *sandbox,
                            struct selection *selection)
{
    const struct governance *governance = snapshot->governance;
    for (size_t i = 0; governance && i < governance->circle_count; i++) {
        const struct circle *circle = &governance->circles[i];
        if (i == 0 || !sandbox || circle == snapshot_profile_circle(snapshot, sandbox))
            select_from_circle(circle, selection);
    }
}

/* An organisation's come first. Their ages are their own. */
static int compare_for_listing(const void *left, const void *right)
{
    bool a = (*(const struct rule *const *)left)->provenance.source == RULE_ORG;
    bool b = (*(const struct rule *const *)right)->provenance.source == RULE_ORG;
    return a != b ? b - a : scope_compare_ages(left, right);
}

struct rule_list rule_list_tidy(struct rule_list list, int (*compare)(const void *, const void *))
{
    size_t kept = 0;
    if (list.count)
        qsort(list.items, list.count, sizeof(struct rule *), compare);
    for (size_t i = 0; i < list.count; i++) {
        if (!kept || list.items[i] != list.items[kept - 1])
            list.items[kept++] = list.items[i];
    }
    return (struct rule_list){list.items, kept};
}

static struct rule_list select_rules(const struct snapshot *snapshot, const char *sandbox,
                                     struct selection selection)
{
    select_stored(snapshot, sandbox, &selection);
    if (!sandbox)
        scope_map_each(snapshot->sandboxes, select_from_scope, &selection);
    select_governed(snapshot, sandbox, &selection);
    return rule_list_tidy(selection.list, compare_for_listing);
}

struct rule_list snapshot_rules(const struct snapshot *snapshot, const char *sandbox)
{
    return select_rules(snapshot, sandbox, (struct selection){0});
}

struct rule_list snapshot_profile_rules(const struct snapshot *snapshot, const char *sandbox,
                                        const char *profile)
{
    struct selection selection = {0};
    select_stored(snapshot, sandbox, &selection);
    select_from_circle(snapshot->governance->circles, &selection);
    select_from_circle(governance_circle(snapshot->governance, profile), &selection);
    return rule_list_tidy(selection.list, compare_for_listing);
}

bool snapshot_has_profile(const struct snapshot *snapshot, const char *profile)
{
    return snapshot->governance && governance_circle(snapshot->governance, profile);
}

static bool has_id(const struct rule *rule, const char *id)
{
    return strcmp(rule->id, id) == 0 || strcmp(rule->label, id) == 0;
}

static bool has_name(const struct rule *rule, const char *name)
{
    return strcmp(rule->name, name) == 0;
}

static bool is_uuid(const char *id)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t i = 0; i < sizeof shape; i++) {
        if (shape[i] == 'x' ? ascii_hex_value(id[i]) < 0 : id[i] != shape[i])
            return false;
    }
    return true;
}

/* An id that a person chose is never abbreviated: removing `web` twice must not take `web-deny`. */
static bool has_id_prefix(const struct rule *rule, const char *text)
{
    struct slice prefix = slice_of(text);
    struct slice origin = slice_head(slice_of(rule->label), strlen(rule->label) - strlen(rule->id));
    if (slice_starts_with(prefix, origin))
        prefix = slice_skip(prefix, origin.len);
    return prefix.len >= SHORTEST_ID_PREFIX && slice_starts_with(slice_of(rule->id), prefix) &&
           is_uuid(rule->id);
}

struct rule_list snapshot_find(const struct snapshot *snapshot, const char *id_or_name)
{
    const struct selection attempts[] = {
        {has_id, id_or_name},
        {has_name, id_or_name},
        {has_id_prefix, id_or_name},
    };
    struct rule_list found = {0};
    for (size_t i = 0; i < COUNT_OF(attempts) && !found.items; i++)
        found = select_rules(snapshot, NULL, attempts[i]);
    return found;
}
