#include "authorizer/explain.h"

#include <stdlib.h>

#include "authorizer/connection.h"
#include "authorizer/request.h"
#include "authorizer/snapshot_search.h"
#include "common/alloc.h"

enum guard_access explain_guard(const struct snapshot *snapshot,
                                const struct destination *destination,
                                const struct address *address)
{
    if (!address)
        address = guard_known_address(&destination->host);
    return address ? guard_examine(snapshot->guard, address, destination->port).access : GUARD_OPEN;
}

struct matches {
    const struct http_question *request; /* NULL if it cannot narrow them */
    struct methods methods;
    struct rule_list list;
    bool found;
};

static struct matches matches_for(const struct http_question *request)
{
    struct matches matches = {0};
    if (request && !path_fault(request_judged_target(request)) &&
        !methods_collect(request, &matches.methods))
        matches.request = request;
    return matches;
}

static bool matches_some_reading(const struct rule *rule, const struct matches *matches)
{
    struct slice target = request_judged_target(matches->request);
    struct path path;
    for (unsigned reading = 0; reading <= PATH_EVERY_HABIT; reading++) {
        path_read(target, reading, &path);
        if (rule->deny)
            path_fold(&path);
        if (request_match(rule, &matches->methods, target, &path))
            return true;
    }
    return false;
}

static bool fits_request(const struct rule *rule, const struct matches *matches)
{
    return !matches->request || !rule_is_http(rule) || matches_some_reading(rule, matches);
}

static void add_rule(const struct rule *rule, void *context)
{
    struct matches *matches = context;
    struct rule_list *list = &matches->list;
    if (!fits_request(rule, matches))
        return;
    list->items = xgrow(list->items, list->count, sizeof(struct rule *));
    list->items[list->count++] = rule;
}

static void add_rules(const struct posting *posting, void *matches)
{
    posting_each_rule(posting, NULL, 0, add_rule, matches);
}

static void add_host_rules(const struct posting *posting, void *matches)
{
    if (!(posting->traits & TRAIT_HTTP))
        add_rules(posting, matches);
}

static int compare_for_reporting(const void *left, const void *right)
{
    const struct rule *a = *(const struct rule *const *)left;
    const struct rule *b = *(const struct rule *const *)right;
    return rule_precedes(b, a) - rule_precedes(a, b);
}

struct rule_list explain_matches(const struct snapshot *snapshot, const struct question *question,
                                 const struct http_question *request, const struct address *address)
{
    struct matches matches = matches_for(request);
    bool tcp = question->protocol == PROTOCOL_TCP;
    struct search search = search_for(question, 0, tcp ? add_rules : add_host_rules, &matches);
    snapshot_search_view(snapshot, question, VIEW_ALL, &search);

    if (!address)
        address = guard_known_address(&question->destination->host);
    search.visit = add_host_rules;
    if (address)
        snapshot_search_resolved(snapshot, question, address, &search);
    return rule_list_tidy(matches.list, compare_for_reporting);
}

static void note_fit(const struct rule *rule, void *context)
{
    struct matches *matches = context;
    matches->found = matches->found || fits_request(rule, matches);
}

static void note_fitting_allows(const struct posting *posting, void *matches)
{
    if (!(posting->traits & TRAIT_DENY))
        posting_each_rule(posting, NULL, 0, note_fit, matches);
}

bool explain_has_allow(const struct snapshot *snapshot, const struct question *question,
                       const struct http_question *request)
{
    struct matches matches = matches_for(request);
    struct search search = search_for(question, 0, note_fitting_allows, &matches);
    snapshot_search_destination(snapshot, question, &search);
    return matches.found;
}

static void note_allow(const struct posting *posting, void *context)
{
    struct coverage *coverage = context;
    const struct rule **kept =
        posting->traits & TRAIT_HTTP ? &coverage->http_allow : &coverage->host_allow;
    if (!(posting->traits & TRAIT_DENY))
        *kept = first_rule(*kept, posting_first_rule(posting));
}

const struct rule *explain_sole_http_allow(const struct snapshot *snapshot,
                                           const struct question *question)
{
    struct coverage coverage = {0};
    struct search search = search_for(question, 0, note_allow, &coverage);
    snapshot_search_destination(snapshot, question, &search);
    return coverage.host_allow ? NULL : coverage.http_allow;
}

static const char *matching_resource(const struct rule *rule, const struct destination *destination)
{
    for (size_t i = 0; i < rule->resources.count; i++) {
        struct resource resource;
        rule_resource(rule, i, &resource);
        if (resource_matches(&resource, destination))
            return rule->resources.items[i];
    }
    return NULL;
}

const char *explain_denied_resource(const struct rule *deny, const struct destination *destination,
                                    const struct address *address)
{
    const char *found = matching_resource(deny, destination);
    if (!address)
        address = guard_known_address(&destination->host);
    if (found || !address)
        return found;
    struct destination resolved = {.port = destination->port};
    struct address ipv4;
    host_from_address(address, &resolved.host);
    found = matching_resource(deny, &resolved);
    if (found || !guard_embedded_ipv4(address, &ipv4))
        return found;
    host_from_address(&ipv4, &resolved.host);
    return matching_resource(deny, &resolved);
}

/* One destination of a resource, by which the index finds the rules that may cover all of it. */
static bool sample_destination(const struct resource *resource, struct destination *sample)
{
    struct error ignored;
    char name[sizeof resource->name];
    sample->port = resource->first_port;
    if (resource->kind == RESOURCE_CIDR) {
        host_from_address(&resource->cidr.base, &sample->host);
        return true;
    }
    memcpy(name, resource->name, sizeof name);
    for (char *wildcard = name; (wildcard = strpbrk(wildcard, "*?"));)
        *wildcard = 'x';
    return host_parse(slice_of(name), &sample->host, &ignored);
}

/* An internal address is reached only by an allow that names it in the same way. */
static bool covers_whole(const struct rule *rule, const struct resource *inner, bool internal)
{
    for (size_t i = 0; i < rule->resources.count; i++) {
        struct resource outer;
        rule_resource(rule, i, &outer);
        if (resource_covers(&outer, inner) && (!internal || outer.kind == inner->kind))
            return true;
    }
    return false;
}

const struct rule *explain_wider_allow(const struct snapshot *snapshot,
                                       const struct rule *http_allow, size_t resource_index)
{
    struct resource resource;
    struct destination sample;
    rule_resource(http_allow, resource_index, &resource);
    if (!sample_destination(&resource, &sample))
        return NULL;
    bool internal = explain_guard(snapshot, &sample, NULL) != GUARD_OPEN;
    const struct question question = {http_allow->sandbox, &sample, PROTOCOL_TCP};
    struct rule_list found = explain_matches(snapshot, &question, NULL, NULL);
    AUTO_FREE const struct rule **rules = found.items;
    for (size_t i = 0; i < found.count; i++) {
        const struct rule *rule = rules[i];
        if (!rule->deny && !rule_is_http(rule) && snapshot_rule_is_active(snapshot, rule) &&
            (rule->private || !http_allow->private) && covers_whole(rule, &resource, internal))
            return rule;
    }
    return NULL;
}

bool explain_fits_but_for_query(const struct rule *rule, const struct http_question *request)
{
    const struct matches matches = matches_for(request);
    const struct rule any_query = {
        .deny = rule->deny, .methods = rule->methods, .paths = rule->paths, .terms = rule->terms};
    return fits_request(&any_query, &matches);
}
