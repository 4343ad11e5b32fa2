#include "authorizer/request.h"

#include "authorizer/connection.h"
#include "rules/query.h"
#include "rules/terms.h"

/* One search of the HTTP allows or the HTTP denies, under one reading. */
struct trial {
    const struct coverage *coverage;
    const struct methods *methods;
    struct slice target;
    const struct path *path;
    uint32_t routes[PATH_ROUTE_DEPTH + 1];
    size_t route_count;

    bool approvals_only;

    unsigned matched_methods;
    const struct rule *rule; /* the first that matched */
    struct failure *failure; /* shared by all the trials of a request */
};

/* The trials of all readings together. */
struct outcome {
    const struct rule *deny, *allow;
    bool own_method_failed; /* under some reading */
    bool some_reading_failed, some_reading_passed;
};

static enum match match_path(const struct rule *rule, const struct path *path)
{
    enum match match = MATCH_NO;
    for (size_t i = 0; i < rule->paths.count && match != MATCH_YES; i++) {
        const struct regex *regex = rule->terms ? rule->terms->paths[i] : NULL;
        if (regex) {
            enum match own = path_regex_match(path, regex);
            match = own == MATCH_NO ? match : own;
        } else if (path_matches(path, slice_of(rule->paths.items[i]))) {
            match = MATCH_YES;
        }
    }
    return match;
}

static bool matches_query(const struct rule *rule, struct slice target)
{
    enum query_mode mode = rule->deny ? QUERY_ANY_VALUE : QUERY_EVERY_VALUE;
    for (size_t i = 0; i < rule->query.count; i++) {
        if (!query_matches(target, slice_of(rule->query.items[i]), mode))
            return false;
    }
    return true;
}

unsigned request_match(const struct rule *rule, const struct methods *methods, struct slice target,
                       const struct path *path)
{
    unsigned covered = 0;
    for (size_t i = 0; i < methods->count; i++)
        covered |= (unsigned)rule_covers_method(rule, methods->items[i]) << i;
    enum match match = covered ? match_path(rule, path) : MATCH_NO;
    if (match == MATCH_NO || !matches_query(rule, target))
        return 0;
    return match == MATCH_YES ? covered : REQUEST_MATCH_FAILED;
}

static void try_rule(const struct rule *rule, void *context)
{
    struct trial *trial = context;
    if (trial->approvals_only && rule->provenance.created_via != CREATED_VIA_APPROVAL)
        return;
    unsigned matched = request_match(rule, trial->methods, trial->target, trial->path);
    if (matched == REQUEST_MATCH_FAILED) {
        failure_note(trial->failure, rule, REGEX_FAILURE);
        return;
    }
    trial->matched_methods |= matched;
    if (matched)
        trial->rule = first_rule(trial->rule, rule);
}

static void try_denies(const struct posting *posting, void *context)
{
    struct trial *trial = context;
    posting_each_rule(posting, trial->routes, trial->route_count, try_rule, trial);
}

static void try_allows(const struct posting *posting, void *context)
{
    struct trial *trial = context;
    if (!(posting->traits & TRAIT_DENY) && coverage_counts(trial->coverage, posting))
        posting_each_rule(posting, trial->routes, trial->route_count, try_rule, trial);
}

/* `blank` is a trial with no path and no result. */
static void try_reading(const struct snapshot *snapshot, const struct question *question,
                        const struct trial *blank, unsigned reading, struct outcome *outcome)
{
    const struct coverage *coverage = blank->coverage;
    struct path path;
    struct trial allows = *blank;
    path_read(blank->target, reading, &path);
    allows.path = &path;
    allows.route_count = path_routes(&path, allows.routes);
    struct trial denies = allows;

    if (coverage->http_allow) {
        struct search search = search_for(question, TRAIT_HTTP, try_allows, &allows);
        snapshot_search_destination(snapshot, question, &search);
    }
    if (coverage->http_deny) {
        struct search search = search_for(question, TRAIT_HTTP | TRAIT_DENY, try_denies, &denies);
        path_fold(&path);
        snapshot_search_destination(snapshot, question, &search);
    }

    unsigned every_method = (1U << blank->methods->count) - 1;
    unsigned passed = coverage->host_allow ? every_method : allows.matched_methods;
    passed &= ~denies.matched_methods;
    outcome->allow = first_rule(outcome->allow, allows.rule);
    outcome->deny = first_rule(outcome->deny, denies.rule);
    outcome->own_method_failed |= !(passed & 1);
    outcome->some_reading_failed |= passed != every_method;
    outcome->some_reading_passed |= passed == every_method;
}

/* What needs an approval under any reading, or for any of its methods, needs one for that. */
static struct verdict pass_gate(const struct snapshot *snapshot, const struct question *question,
                                const struct trial *blank, struct verdict verdict)
{
    static const struct coverage every_allow = {0};
    for (unsigned reading = 0; reading <= PATH_EVERY_HABIT; reading++) {
        struct path path;
        struct trial gated = *blank;
        path_read(blank->target, reading, &path);
        gated.coverage = &every_allow;
        gated.path = &path;
        gated.route_count = path_routes(&path, gated.routes);
        struct trial approved = gated;
        approved.approvals_only = true;
        struct search search = search_for(question, TRAIT_HTTP, try_allows, &gated);
        snapshot_search_view(snapshot, question, VIEW_GATED, &search);
        search.context = &approved;
        snapshot_search_view(snapshot, question, VIEW_OWN, &search);
        if (blank->failure->rule)
            return failed(*blank->failure);
        if (gated.matched_methods & ~approved.matched_methods)
            return denial(DENY_APPROVAL, gated.rule, NULL);
        verdict.approved |= gated.matched_methods != 0;
    }
    return verdict;
}

/* Says why a request is denied that looks as if it should pass. */
static const char *denial_detail(const struct outcome *outcome)
{
    if (!outcome->own_method_failed)
        return "a method in a method-override field is not allowed";
    if (outcome->some_reading_passed)
        return "servers read this path in several ways (an encoded slash, a backslash, ';' or "
               "'//'), and not all of them are allowed";
    return NULL;
}

struct verdict authorize_request(const struct snapshot *snapshot, const struct question *question,
                                 const struct http_question *request)
{
    struct coverage coverage;
    struct methods methods;
    struct verdict verdict = connection_decide(snapshot, question, &coverage);
    if (!verdict.allowed)
        return verdict;
    const char *fault = method_fault(request->method);
    if (!fault && !coverage_has_http_rule(&coverage))
        return verdict;
    struct slice target = request_judged_target(request);
    if (fault || (fault = path_fault(target)) || (fault = methods_collect(request, &methods)))
        return denial(DENY_MALFORMED, NULL, fault);

    struct trial blank = {
        .coverage = &coverage, .methods = &methods, .target = target, .failure = &coverage.failure};
    struct outcome outcome = {0};
    unsigned habits = coverage.many_readings ? PATH_EVERY_HABIT : path_habits(target);
    for (unsigned reading = 0; reading <= habits; reading++) {
        if ((reading & habits) == reading)
            try_reading(snapshot, question, &blank, reading, &outcome);
    }
    if (coverage.failure.rule)
        return failed(coverage.failure);
    if (outcome.some_reading_failed &&
        (outcome.deny || !snapshot_observes(snapshot, question->sandbox)))
        return denial(outcome.deny ? DENY_EXPLICIT : DENY_IMPLICIT, outcome.deny,
                      denial_detail(&outcome));
    if (outcome.some_reading_failed)
        verdict = observed(true);
    else
        verdict.rule = first_rule(coverage.host_allow, outcome.allow);
    return coverage.gated_requests ? pass_gate(snapshot, question, &blank, verdict) : verdict;
}
