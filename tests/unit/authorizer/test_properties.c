/* What holds of every policy, tried on seeded random ones with regular expressions, exceptions and
 * expiry. Everything is drawn from small alphabets, so that matches are common. */
#include "tests/unit/authorizer/asking.h"
#include "tests/unit/authorizer/draw.h"

#include <regex.h>
#include <stdlib.h>

#include "common/clock.h"

enum {
    SEEDS = 120,
    RULES = 12,
    QUESTIONS = 40,
    EXPIRY_SECOND = 2,
};

static const char *draw_names(void)
{
    return PICK("a.x", "b.x", "a.b.x:443", "*.x", "**.x:80", "?.*", "*.y:1-100", "**", "**:443",
                "re:[ab][.]x", "re:a.*", "re:(a[.])?b[.](x|y)", "re:.*y");
}

static const char *draw_addresses(void)
{
    return PICK("8.0.0.0/8", "8.1.0.0/16", "8.1.0.1", "8.2.0.0/16:443", "9.0.0.0/8:80", "::/0");
}

static json_t *draw_rule(bool deny, bool may_name_sandbox)
{
    bool addresses = !draw(deny ? 2 : 5);
    json_t *rule = json_pack("{s:s, s:s*, s:[s]}", "decision", deny ? "deny" : "allow", "sandbox",
                             may_name_sandbox ? PICK(NULL, NULL, "web", "db") : NULL, "resources",
                             addresses ? draw_addresses() : draw_names());
    if (draw(2))
        json_array_append_new(json_object_get(rule, "resources"),
                              json_string(addresses ? draw_addresses() : draw_names()));
    if (!draw(4))
        json_object_set_new(rule, "expires", json_timestamp(EXPIRY_SECOND * SECOND));
    if (!draw(3)) {
        json_object_set_new(rule, "methods", json_pack("[s]", PICK("GET", "ANY")));
        json_object_set_new(rule, "paths",
                            json_pack("[s]", PICK("/**", "/a", "re:/a(/.*)?", "re:/[ab]/b")));
    } else if (deny && draw(4)) {
        json_object_set_new(
            rule, "except",
            json_pack("[s,s]", draw_names(), addresses ? draw_addresses() : draw_names()));
    }
    return rule;
}

struct policy {
    struct rule *rules[RULES + 1]; /* room for one more */
    size_t count;
};

static void add_rule(struct policy *policy, const json_t *object, struct provenance provenance)
{
    struct error err;
    provenance.age = (int64_t)policy->count;
    policy->rules[policy->count] = rule_from_json(object, provenance, &err);
    assert_ok(policy->rules[policy->count] != NULL, &err);
    INVARIANT(policy->rules[policy->count]); /* the analyser cannot see that cmocka jumps */
    policy->count++;
}

static void add_drawn_rule(struct policy *policy, bool deny, bool governing)
{
    json_auto_t *object = draw_rule(deny, !governing);
    enum rule_source own = json_object_get(object, "sandbox") && draw(2) ? RULE_KIT : RULE_GLOBAL;
    add_rule(policy, object, (struct provenance){governing ? RULE_ORG : own, CREATED_VIA_ADDED});
}

static struct policy draw_policy(bool governing)
{
    struct policy policy = {0};
    for (size_t count = 1 + draw(RULES); count; count--)
        add_drawn_rule(&policy, !draw(3), governing);
    return policy;
}

static void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        rule_unref(policy->rules[i]);
}

static struct snapshot *compile(const struct policy *policy, struct governance *governance)
{
    AUTO_CHANGES struct rule_changes changes = {0};
    for (size_t i = 0; i < policy->count; i++)
        rule_changes_put(&changes, policy->rules[i]);
    const struct standing standing = {"web", "team"};
    const struct snapshot_options options = {.recheck_addresses = true,
                                             .governance = governance,
                                             .standings = &standing,
                                             .standing_count = 1};
    return snapshot_edit(NULL, &changes, &options);
}

/* A connection, or one of its addresses, or a request on it. */
struct query {
    const char *sandbox;
    struct destination destination;
    int64_t now;
    const char *address;
    const char *method, *path;
};

static struct query draw_query(void)
{
    struct query query = {.sandbox = PICK(NULL, "web", "db")};
    struct error err;
    const char *host = PICK("a.x", "b.x", "a.b.x", "b.y", "ab.y", "c.z", "8.1.0.1", "8.2.0.1");
    assert_ok(host_parse(slice_of(host), &query.destination.host, &err), &err);
    query.destination.port = draw(2) ? 443 : 80;
    query.now = (int64_t)(EXPIRY_SECOND - 1 + draw(3)) * SECOND;
    if (!query.destination.host.is_address && !draw(3)) {
        query.address = PICK("8.1.0.1", "8.1.0.2", "8.2.0.1", "9.0.0.1", "2606::1");
    } else if (draw(2)) {
        query.method = PICK("GET", "PUT");
        query.path = PICK("/", "/a", "/a/b", "/b/b", "/ab");
    }
    return query;
}

static struct verdict decide(const struct snapshot *snapshot, const struct query *query)
{
    const struct question question = {query->sandbox, &query->destination, PROTOCOL_TCP,
                                      query->now};
    if (query->address) {
        struct address address = address_of(query->address);
        return authorize_address(snapshot, &question, &address);
    }
    const struct http_question request = {slice_of(query->method), slice_of(query->path)};
    return query->method ? authorize_request(snapshot, &question, &request)
                         : authorize_connection(snapshot, &question);
}

/* The reference matches regular expressions with the C library, which the product does not use. */
static bool posix_matches(const char *text, const char *subject)
{
    AUTO_FREE char *whole = xformat("^(%s)$", text + strlen(REGEX_PREFIX));
    regex_t compiled;
    assert_int_equal(regcomp(&compiled, whole, REG_EXTENDED | REG_NOSUB), 0);
    bool matches = regexec(&compiled, subject, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

/* Prefixes are tried on `resolved`, and the rest on `given`. */
static bool any_covers(struct strings texts, const struct destination *given,
                       const struct destination *resolved)
{
    for (size_t i = 0; i < texts.count; i++) {
        struct resource resource;
        struct error err;
        assert_ok(resource_parse(slice_of(texts.items[i]), &resource, &err), &err);
        if (resource.kind == RESOURCE_REGEX
                ? !given->host.is_address && posix_matches(resource.name, given->host.text)
                : resource_matches(&resource, resource.kind == RESOURCE_CIDR ? resolved : given))
            return true;
    }
    return false;
}

static bool covers_request(const struct rule *rule, const struct query *query)
{
    const char *pattern = rule->paths.items[0];
    return rule_covers_method(rule, slice_of(query->method)) &&
           (regex_is_meant(slice_of(pattern))
                ? posix_matches(pattern, query->path)
                : strcmp(pattern, "/**") == 0 || strcmp(pattern, query->path) == 0);
}

/* Which kinds of rule match, by `deny`. */
struct findings {
    bool host[2], http[2], request[2];
    bool address_denied;
};

static void scan_rule(const struct rule *rule, const struct query *query, struct findings *found)
{
    const struct destination *given = &query->destination;
    bool stays = !rule->expires || (rule->deny && rule->provenance.source != RULE_ORG);
    if ((!stays && rule->expires <= query->now) ||
        (rule->sandbox && !slice_equal(slice_of(rule->sandbox), slice_of(query->sandbox))))
        return;
    if (any_covers(rule->resources, given, given) && !any_covers(rule->except, given, given)) {
        (rule_is_http(rule) ? found->http : found->host)[rule->deny] = true;
        found->request[rule->deny] |=
            rule_is_http(rule) && query->method && covers_request(rule, query);
    }
    if (!query->address || !rule->deny || rule_is_http(rule))
        return;
    struct destination resolved = {.port = given->port};
    struct address address = address_of(query->address);
    host_from_address(&address, &resolved.host);
    found->address_denied |= any_covers(rule->resources, given, &resolved) &&
                             !any_covers(rule->except, given, &resolved);
}

static const char *reference_outcome(const struct policy *policy, const struct query *query)
{
    struct findings found = {0};
    for (size_t i = 0; i < policy->count; i++)
        scan_rule(policy->rules[i], query, &found);
    if (found.host[true])
        return "explicit";
    if (!found.host[false] && !found.http[false])
        return "implicit";
    if (found.address_denied || found.request[true])
        return "explicit";
    if (query->method && !found.host[false] && !found.request[false])
        return "implicit";
    return found.host[false] && !found.http[true] ? "tunnel" : "inspect";
}

static void the_index_equals_a_plain_scan(void **state)
{
    (void)state;
    size_t allowed = 0;
    for (unsigned start = 0; start < SEEDS; start++) {
        seed = start;
        struct policy policy = draw_policy(false);
        struct snapshot *snapshot = compile(&policy, NULL);
        for (size_t i = 0; i < QUESTIONS; i++) {
            struct query query = draw_query();
            struct verdict verdict = decide(snapshot, &query);
            const char *expected = reference_outcome(&policy, &query);
            if (strcmp(outcome_of(verdict), expected) != 0)
                fail_msg("seed %u, question %zu: %s, not %s", start, i, outcome_of(verdict),
                         expected);
            allowed += verdict.allowed;
        }
        snapshot_unref(snapshot);
        policy_free(&policy);
    }
    assert_in_range(allowed, SEEDS * QUESTIONS / 5, SEEDS * QUESTIONS * 4 / 5);
}

typedef bool relation(struct verdict before, struct verdict after);

static bool is_same(struct verdict before, struct verdict after)
{
    return strcmp(outcome_of(before), outcome_of(after)) == 0;
}

/* A tunnel lets more through than an inspected connection does. */
static bool allows_no_more(struct verdict before, struct verdict after)
{
    return !after.allowed || (before.allowed && (after.inspect || !before.inspect));
}

/* Drops both snapshots. Returns how many of the outcomes differed. */
static size_t compare(struct snapshot *before, struct snapshot *after, relation *holds,
                      unsigned start)
{
    size_t differences = 0;
    for (size_t i = 0; i < QUESTIONS; i++) {
        struct query query = draw_query();
        struct verdict old = decide(before, &query);
        struct verdict new = decide(after, &query);
        if (!holds(old, new))
            fail_msg("seed %u, question %zu: %s became %s", start, i, outcome_of(old),
                     outcome_of(new));
        differences += !is_same(old, new);
    }
    snapshot_unref(before);
    snapshot_unref(after);
    return differences;
}

static void order_never_matters(void **state)
{
    (void)state;
    for (unsigned start = 0; start < SEEDS; start++) {
        seed = start;
        struct policy policy = draw_policy(false);
        struct policy rest = policy;
        struct policy shuffled = {0};
        while (rest.count) {
            struct rule **taken = &rest.rules[draw(rest.count)];
            json_auto_t *definition = rule_to_definition(*taken);
            add_rule(&shuffled, definition, (*taken)->provenance);
            *taken = rest.rules[--rest.count];
        }
        compare(compile(&policy, NULL), compile(&shuffled, NULL), is_same, start);
        policy_free(&policy);
        policy_free(&shuffled);
    }
}

static void a_deny_never_allows_more(void **state)
{
    (void)state;
    size_t differences = 0;
    for (unsigned start = 0; start < SEEDS; start++) {
        seed = start;
        struct policy policy = draw_policy(false);
        struct snapshot *before = compile(&policy, NULL);
        add_drawn_rule(&policy, true, false);
        differences += compare(before, compile(&policy, NULL), allows_no_more, start);
        policy_free(&policy);
    }
    assert_true(differences > SEEDS);
}

static void no_rule_allows_more_than_the_organisation(void **state)
{
    (void)state;
    static const char *const profile = "team";
    size_t differences = 0;
    for (unsigned start = 0; start < SEEDS; start++) {
        seed = start;
        struct policy organisation = draw_policy(true);
        struct policy own = draw_policy(false);
        size_t shared = draw(organisation.count + 1);
        const struct governed_policy policies[] = {
            {.rules = organisation.rules, .rule_count = shared},
            {{&profile, draw(2)},
             draw(2),
             organisation.rules + shared,
             organisation.count - shared},
        };
        struct governance *governance = governance_new(policies, COUNT_OF(policies), !draw(4));
        differences += compare(compile(&(struct policy){0}, governance), compile(&own, governance),
                               allows_no_more, start);
        governance_unref(governance);
        policy_free(&organisation);
        policy_free(&own);
    }
    assert_true(differences > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_equals_a_plain_scan),
        cmocka_unit_test(order_never_matters),
        cmocka_unit_test(a_deny_never_allows_more),
        cmocka_unit_test(no_rule_allows_more_than_the_organisation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
