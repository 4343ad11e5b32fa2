/* The plain way to decide, which the index is timed and checked against: try every entry. */
#include <stdlib.h>

#include "authorizer/connection.h"
#include "authorizer/request.h"
#include "bench/rules.h"
#include "common/alloc.h"
#include "rules/glob.h"
#include "rules/terms.h"

static struct listed list_entry(const struct rule *rule, size_t index)
{
    struct resource resource;
    struct error err;
    rule_resource(rule, index, &resource);
    struct listed entry = {rule, .first_port = resource.first_port, .last_port = resource.last_port,
                           .kind = resource.kind};
    if (resource.kind == RESOURCE_CIDR)
        entry.cidr = resource.cidr;
    else
        entry.name = (struct slice){rule->resources.items[index], strlen(resource.name)};
    if (resource.kind == RESOURCE_REGEX)
        entry.regex = xcheck(regex_compile(entry.name, true, &err));
    return entry;
}

void rule_set_list_entries(struct rule_set *set)
{
    for (size_t r = 0; r < set->rules.count; r++) {
        const struct rule *rule = set->rules.items[r].rule;
        for (size_t i = 0; i < rule->resources.count; i++) {
            set->entries = xgrow(set->entries, set->entry_count, sizeof *set->entries);
            set->entries[set->entry_count++] = list_entry(rule, i);
        }
    }
}

void rule_set_free(struct rule_set *set)
{
    for (size_t i = 0; i < set->entry_count; i++)
        regex_free(set->entries[i].regex);
    free(set->entries);
    rule_changes_free(&set->rules);
}

static bool covers(const struct listed *entry, const struct destination *destination)
{
    const struct host *host = &destination->host;
    if (destination->port < entry->first_port || destination->port > entry->last_port)
        return false;
    if (entry->kind == RESOURCE_EVERYTHING)
        return true;
    if (host->is_address)
        return entry->kind == RESOURCE_CIDR && cidr_contains(&entry->cidr, &host->address);
    if (entry->kind == RESOURCE_NAME)
        return slice_equal(entry->name, host_text(host));
    if (entry->kind == RESOURCE_GLOB)
        return glob_matches(entry->name, host_text(host));
    return entry->regex && regex_match(entry->regex, host_text(host)) == MATCH_YES;
}

static bool is_in_force(const struct rule *rule, const struct question *question)
{
    for (size_t i = 0; rule->terms && i < rule->terms->exception_count; i++) {
        if (resource_matches(&rule->terms->exceptions[i].resource, question->destination))
            return false;
    }
    return rule->tcp && (!rule->expires || rule->expires > question->now) &&
           (!rule->sandbox || strcmp(rule->sandbox, question->sandbox) == 0);
}

/* The first rules that match. */
struct found {
    const struct rule *host_deny, *host_allow, *http_deny, *http_allow;
};

/* Without a request, every HTTP allow matches and no HTTP deny does. */
static struct found scan(const struct rule_set *set, const struct question *question,
                         const struct http_question *request, unsigned reading)
{
    struct found found = {0};
    struct path paths[2]; /* for allows and for denies */
    if (request) {
        path_read(request->target, reading, &paths[0]);
        path_read(request->target, reading, &paths[1]);
        path_fold(&paths[1]);
    }
    for (size_t i = 0; i < set->entry_count; i++) {
        const struct rule *rule = set->entries[i].rule;
        if (!covers(&set->entries[i], question->destination) || !is_in_force(rule, question))
            continue;
        const struct rule **first = rule->deny ? &found.host_deny : &found.host_allow;
        if (rule_is_http(rule)) {
            first = rule->deny ? &found.http_deny : &found.http_allow;
            if (request ? !request_match(rule, &(struct methods){{request->method}, 1},
                                         request->target, &paths[rule->deny])
                        : rule->deny)
                continue;
        }
        *first = first_rule(*first, rule);
    }
    return found;
}

struct verdict rule_set_scan(const struct rule_set *set, const struct question *question,
                             const struct http_question *request)
{
    /* Only a policy file can have paths that are read in several ways. */
    unsigned last_reading = request && !set->kind ? PATH_EVERY_HABIT : 0;
    const struct rule *deny = NULL;
    const struct rule *allow = NULL;
    bool always_allowed = true;
    for (unsigned reading = 0; reading <= last_reading; reading++) {
        struct found found = scan(set, question, request, reading);
        if (found.host_deny)
            return denial(DENY_EXPLICIT, found.host_deny, NULL);
        deny = first_rule(deny, found.http_deny);
        allow = first_rule(allow, first_rule(found.host_allow, found.http_allow));
        always_allowed &= found.host_allow || found.http_allow;
    }
    /* Where nothing allows the connection, no request is seen for an HTTP deny to match. */
    if (deny && !rule_set_scan(set, question, NULL).allowed)
        deny = NULL;
    if (deny || !always_allowed)
        return denial(deny ? DENY_EXPLICIT : DENY_IMPLICIT, deny, NULL);
    return (struct verdict){.allowed = true, .rule = allow};
}
