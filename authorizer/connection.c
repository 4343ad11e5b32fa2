#include "authorizer/connection.h"

/* Which allows reach an address that is the destination itself. */
static const uint8_t lifting_traits[] = {
    [GUARD_OPEN] = 0,
    [GUARD_PRIVATE] = TRAIT_LITERAL | TRAIT_PRIVATE,
    [GUARD_LITERAL] = TRAIT_LITERAL,
    [GUARD_METADATA] = TRAIT_ONE_ADDRESS,
    [GUARD_LISTENER] = TRAIT_DENY, /* which no allow has */
};

static void keep_first(const struct rule **kept, const struct posting *posting)
{
    rule_prefetch(posting_first_rule(posting));
    *kept = first_rule(*kept, posting_first_rule(posting));
}

static void note_coverage(const struct posting *posting, void *context)
{
    struct coverage *coverage = context;
    bool http = posting->traits & TRAIT_HTTP;
    if (posting->fault) {
        failure_note(&coverage->failure, posting_first_rule(posting), posting_fault(posting));
        return;
    }
    coverage->many_readings |= (posting->traits & TRAIT_MANY_READINGS) != 0;
    if (posting->traits & TRAIT_DENY) {
        keep_first(http ? &coverage->http_deny : &coverage->host_deny, posting);
        return;
    }
    coverage->allow_traits |= posting->traits;
    if (coverage_counts(coverage, posting))
        keep_first(http ? &coverage->http_allow : &coverage->host_allow, posting);
}

static void note_host_coverage(const struct posting *posting, void *coverage)
{
    if (!(posting->traits & TRAIT_HTTP))
        note_coverage(posting, coverage);
}

/* Whether the rules drop an address that a name resolved to. If so, `verdict` says why. */
static bool is_dropped(const struct snapshot *snapshot, const struct question *question,
                       const struct address *address, struct verdict *verdict)
{
    struct coverage coverage = {0};
    struct search search = search_for(question, 0, note_host_coverage, &coverage);
    snapshot_search_resolved(snapshot, question, address, &search);
    if (coverage.failure.rule)
        *verdict = failed(coverage.failure);
    else if (coverage.host_deny)
        *verdict = denial(DENY_EXPLICIT, coverage.host_deny, NULL);
    return coverage.failure.rule || coverage.host_deny;
}

static void note_approval(const struct rule *rule, void *found)
{
    *(bool *)found |= rule->provenance.created_via == CREATED_VIA_APPROVAL;
}

static void note_host_approvals(const struct posting *posting, void *found)
{
    if (!(posting->traits & (TRAIT_DENY | TRAIT_HTTP)))
        posting_each_rule(posting, NULL, 0, note_approval, found);
}

/* A policy that asks for approval has the last word, though another allows the same freely. */
static struct verdict pass_gate(const struct snapshot *snapshot, const struct question *question,
                                struct verdict verdict, struct coverage *coverage)
{
    struct coverage gated = {0};
    struct search search = search_for(question, 0, note_coverage, &gated);
    snapshot_search_view(snapshot, question, VIEW_GATED, &search);
    if (!gated.host_allow && !gated.http_allow)
        return verdict;
    search = search_for(question, 0, note_host_approvals, &verdict.approved);
    snapshot_search_view(snapshot, question, VIEW_OWN, &search);
    if (verdict.approved)
        return verdict;
    if (gated.host_allow)
        return denial(DENY_APPROVAL, gated.host_allow, NULL);
    verdict.inspect = coverage->gated_requests = true;
    return verdict;
}

struct verdict connection_decide(const struct snapshot *snapshot, const struct question *question,
                                 struct coverage *coverage)
{
    const struct destination *destination = question->destination;
    const struct address *known = guard_known_address(&destination->host);
    struct guard_finding finding = {GUARD_OPEN};
    if (known)
        finding = guard_examine(snapshot->guard, known, destination->port);
    *coverage = (struct coverage){.lifting_traits = lifting_traits[finding.access]};
    struct search search = search_for(question, 0, note_coverage, coverage);
    snapshot_search_destination(snapshot, question, &search);

    if (snapshot->stale_reason && question->now >= snapshot->stale_at)
        return denial(DENY_ERROR, NULL, snapshot->stale_reason);
    if (coverage->failure.rule)
        return failed(coverage->failure);
    if (coverage->host_deny)
        return denial(DENY_EXPLICIT, coverage->host_deny, NULL);
    if (question->protocol == PROTOCOL_UDP)
        return denial(DENY_DISABLED, NULL, NULL);
    if (!coverage->allow_traits && !snapshot_observes(snapshot, question->sandbox))
        return denial(DENY_IMPLICIT, NULL, NULL);
    struct verdict dropped;
    if (known && !destination->host.is_address && is_dropped(snapshot, question, known, &dropped))
        return dropped;
    if (!coverage->allow_traits && finding.access == GUARD_OPEN)
        return observed(coverage->http_deny != NULL);
    if (!coverage->host_allow && !coverage->http_allow)
        return denial(DENY_GUARD, NULL, finding.detail);
    const struct verdict verdict = {.allowed = true,
                                    .inspect = !coverage->host_allow || coverage->http_deny,
                                    .rule = first_rule(coverage->host_allow, coverage->http_allow)};
    return snapshot->governance ? pass_gate(snapshot, question, verdict, coverage) : verdict;
}

struct verdict authorize_connection(const struct snapshot *snapshot,
                                    const struct question *question)
{
    struct coverage coverage;
    return connection_decide(snapshot, question, &coverage);
}

struct verdict authorize_address(const struct snapshot *snapshot, const struct question *question,
                                 const struct address *address)
{
    const struct host *host = &question->destination->host;
    struct coverage coverage;
    struct verdict verdict = connection_decide(snapshot, question, &coverage);
    if (!verdict.allowed || (host->is_address && address_equal(address, &host->address)))
        return verdict;
    if (is_dropped(snapshot, question, address, &verdict))
        return verdict;

    struct guard_finding finding =
        guard_examine(snapshot->guard, address, question->destination->port);
    bool is_destination = host_is_localhost(host) && address_is_loopback(address);
    uint8_t usable = is_destination ? coverage.allow_traits : coverage.allow_traits & TRAIT_PRIVATE;
    if (finding.access == GUARD_OPEN || usable & lifting_traits[finding.access])
        return verdict;
    return denial(DENY_GUARD, NULL, finding.detail);
}

struct verdict authorize_server_name(const struct snapshot *snapshot,
                                     const struct question *question)
{
    struct coverage coverage = {0};
    struct search search = search_for(question, 0, note_coverage, &coverage);
    snapshot_search_destination(snapshot, question, &search);
    if (coverage.failure.rule)
        return failed(coverage.failure);
    if (coverage.host_deny)
        return denial(DENY_MISMATCH, coverage.host_deny,
                      "the TLS server name in this tunnel to an address is denied");
    if (coverage_has_http_rule(&coverage))
        return denial(DENY_MISMATCH, first_rule(coverage.http_deny, coverage.http_allow),
                      "the TLS server name in this tunnel to an address has HTTP rules; connect "
                      "to the name instead");
    const struct verdict passed = {.allowed = true};
    return snapshot->governance ? pass_gate(snapshot, question, passed, &coverage) : passed;
}

bool authorize_by_address_rule(const struct snapshot *snapshot, const struct question *question)
{
    struct coverage coverage = {0};
    struct search search = search_for(question, 0, note_coverage, &coverage);
    snapshot_search_prefixes(snapshot, question, &search);
    return coverage.allow_traits && authorize_connection(snapshot, question).allowed;
}
