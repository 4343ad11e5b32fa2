/* What an index cannot settle when it is built: whether a rule has expired, and whether one of its
 * exceptions lifts it. */
#include "authorizer/index_layout.h"
#include "rules/terms.h"

static enum match match_region(const struct region *region, const struct search *search)
{
    uint32_t value;
    if (!geo_find(search->geo, region->field, search->address, &value))
        return MATCH_FAILED;
    return value == region->value ? MATCH_YES : MATCH_NO;
}

static enum match match_exception(const struct exception *exception, const struct search *search)
{
    const struct resource *resource = &exception->resource;
    const struct host *host = &search->question->destination->host;
    if (search->port < resource->first_port || search->port > resource->last_port)
        return MATCH_NO;
    if (resource->kind == RESOURCE_REGEX)
        return host->is_address ? MATCH_NO : regex_match(exception->regex, host_text(host));
    if (!resource_is_addresses(resource))
        return resource_matches_host(resource, host) ? MATCH_YES : MATCH_NO;
    /* Such a rule holds only addresses, so it was found by one. */
    if (resource->kind == RESOURCE_GEO)
        return match_region(&resource->region, search);
    return cidr_contains(&resource->cidr, search->address) ? MATCH_YES : MATCH_NO;
}

/* An exception that fails marks the posting, which matters only if no other lifts the rule. */
static bool is_lifted(struct posting *posting, const struct search *search)
{
    const struct terms *terms = posting->rule->terms;
    for (size_t i = 0; terms && i < terms->exception_count; i++) {
        const struct resource *resource = &terms->exceptions[i].resource;
        enum match match = match_exception(&terms->exceptions[i], search);
        if (match == MATCH_YES)
            return true;
        if (match == MATCH_FAILED)
            posting->fault =
                resource->kind == RESOURCE_GEO ? fault_of_geo(resource->region.field) : FAULT_REGEX;
    }
    return false;
}

struct sifting {
    const struct posting *posting;
    const struct search *search;
};

static void sift_rule(const struct rule *rule, void *context)
{
    const struct sifting *sifting = context;
    const struct search *search = sifting->search;
    /* A stored deny ends by its removal, which does not trust the wall clock alone. */
    bool ends_by_itself = !rule->deny || rule->provenance.source == RULE_ORG;
    if (ends_by_itself && rule->expires && rule->expires <= search->question->now)
        return;
    struct posting alone = *sifting->posting;
    alone.rule = rule;
    alone.crowded = false;
    if (search->any_port || !is_lifted(&alone, search))
        search->visit(&alone, search->context);
}

void posting_visit_in_force(const struct posting *posting, const struct search *search)
{
    posting_each_rule(posting, NULL, 0, sift_rule, &(struct sifting){posting, search});
}

const char *posting_fault(const struct posting *posting)
{
    static const char *const sentences[] = {
        [FAULT_REGEX] = REGEX_FAILURE,
        [FAULT_COUNTRY] = "a rule needs the database of geo.country_db, which is unset, missing or "
                          "damaged; mend that and reload",
        [FAULT_ASN] = "a rule needs the database of geo.asn_db, which is unset, missing or "
                      "damaged; mend that and reload",
    };
    return sentences[posting->fault];
}
