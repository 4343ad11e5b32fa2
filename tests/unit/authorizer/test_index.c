/* Seeded random policies, changed through chains of edits, must decide as a scan of their rules
 * does. Everything is drawn from small alphabets, so that matches are common. */
#include "tests/unit/authorizer/asking.h"
#include "tests/unit/authorizer/draw.h"

#include <stdlib.h>

#include "authorizer/connection.h"
#include "authorizer/request.h"

enum {
    SEEDS = 12,
    EDITS = 50,
    QUESTIONS = 25,
    SLOTS = 150, /* a rule's slot is its age */
};

static void draw_name(struct buf *out, bool wild)
{
    for (size_t labels = 1 + draw(3); labels; labels--) {
        buf_append_string(out, wild && draw(2)
                                   ? PICK("*", "**", "a*", "*b", "*a*", "a*b", "?", "?b", "??",
                                          "*?", "[ab]", "[!a]*", "a[a-b]", "*ab*a", "?*b?")
                                   : PICK("a", "b", "ab", "aa", "ba", "aba", "abab"));
        buf_append_string(out, labels > 1 ? "." : "");
    }
}

static json_t *draw_resource(void)
{
    AUTO_BUF struct buf text = {0};
    if (draw(6))
        draw_name(&text, true);
    else
        buf_append_string(&text, PICK("8.0.0.0/8", "8.1.0.0/16", "8.1.0.0/31", "8.1.0.1",
                                      "0.0.0.0/0", "[2606::/16]", "[2606::1]", "[::/0]"));
    if (slice_equal(buf_slice(&text), SLICE("*")))
        buf_append_byte(&text, '*');
    size_t first_port = 1 + draw(12);
    if (draw(8))
        buf_printf(&text, ":%zu-%zu", first_port, first_port + draw(4));
    return json_string(buf_string(&text));
}

static void draw_path(struct buf *out, bool wild)
{
    for (size_t segments = 1 + draw(3); segments; segments--) {
        const char *plain = draw(8) ? PICK("a", "b", "A") : PICK("", "a;b", ";", "a%2fb", "%5c");
        buf_printf(out, "/%s", wild && !draw(3) ? PICK("*", "**", "a*") : plain);
    }
}

static struct rule *draw_rule(size_t slot)
{
    const char *sandboxes[] = {NULL, NULL, NULL, NULL, "web", "db"};
    json_auto_t *object = json_pack("{s:s, s:s*, s:[o,o]}", "decision", draw(6) ? "allow" : "deny",
                                    "sandbox", sandboxes[slot % COUNT_OF(sandboxes)], "resources",
                                    draw_resource(), draw_resource());
    if (draw(2)) {
        json_t *paths = json_array();
        for (size_t count = 1 + draw(2); count; count--) {
            AUTO_BUF struct buf path = {0};
            draw_path(&path, true);
            json_array_append_new(paths, json_string(buf_string(&path)));
        }
        json_object_set_new(object, "paths", paths);
        json_object_set_new(object, "methods", json_pack("[s]", PICK("GET", "PUT", "ANY")));
        if (!draw(3))
            json_array_append_new(json_object_get(object, "resources"), json_string("**.a"));
    }
    struct provenance provenance = {draw(8) ? RULE_GLOBAL : RULE_KIT, .age = (int64_t)slot};
    struct error err;
    struct rule *rule = rule_from_json(object, provenance, &err);
    assert_ok(rule != NULL, &err);
    return rule;
}

struct model {
    struct rule *rules[SLOTS];
    struct resource resources[SLOTS][3];
};

static void change_slot(struct model *model, size_t slot, struct rule_changes *changes)
{
    struct rule *old = model->rules[slot];
    struct rule *rule = old && draw(2) ? NULL : draw_rule(slot);
    if (rule)
        rule_changes_put(changes, rule);
    else
        rule_changes_remove(changes, old);
    for (size_t i = 0; rule && i < rule->resources.count; i++)
        rule_resource(rule, i, &model->resources[slot][i]);
    rule_unref(old);
    model->rules[slot] = rule;
}

/* The rules that cover the destination. The caller frees `items`. */
static struct rule_list scan(const struct model *model, const struct question *question)
{
    struct rule_list list = {xcalloc(SLOTS, sizeof(struct rule *))};
    for (size_t slot = 0; slot < SLOTS; slot++) {
        const struct rule *rule = model->rules[slot];
        bool covers = false;
        for (size_t i = 0; rule && i < rule->resources.count; i++)
            covers |= resource_matches(&model->resources[slot][i], question->destination);
        if (covers &&
            (!rule->sandbox || slice_equal(slice_of(rule->sandbox), slice_of(question->sandbox))))
            list.items[list.count++] = rule;
    }
    return list;
}

/* The first of the rules of one kind that match; any of that kind if `request` is NULL. */
static const struct rule *first_match(struct rule_list list, bool deny, bool http,
                                      const struct http_question *request, unsigned reading)
{
    const struct rule *first = NULL;
    struct path path;
    if (request)
        path_read(request->target, reading, &path);
    if (request && deny)
        path_fold(&path);
    for (size_t i = 0; i < list.count; i++) {
        const struct rule *rule = list.items[i];
        if (rule->deny != deny || rule_is_http(rule) != http)
            continue;
        if (!request ||
            request_match(rule, &(struct methods){{request->method}, 1}, request->target, &path))
            first = first_rule(first, rule);
    }
    return first;
}

static struct verdict scan_connection(struct rule_list list)
{
    const struct rule *deny = first_match(list, true, false, NULL, 0);
    const struct rule *host_allow = first_match(list, false, false, NULL, 0);
    const struct rule *allow = first_rule(host_allow, first_match(list, false, true, NULL, 0));
    if (deny || !allow)
        return denial(deny ? DENY_EXPLICIT : DENY_IMPLICIT, deny, NULL);
    return (struct verdict){true, !host_allow || first_match(list, true, true, NULL, 0),
                            .rule = allow};
}

static struct verdict scan_request(struct rule_list list, const struct http_question *request)
{
    struct verdict verdict = scan_connection(list);
    if (!verdict.allowed)
        return verdict;
    const struct rule *host_allow = first_match(list, false, false, NULL, 0);
    const struct rule *deny = NULL;
    bool always_allowed = true;
    verdict.rule = host_allow;
    for (unsigned reading = 0; reading <= PATH_EVERY_HABIT; reading++) {
        const struct rule *allow = first_match(list, false, true, request, reading);
        deny = first_rule(deny, first_match(list, true, true, request, reading));
        always_allowed &= host_allow || allow;
        verdict.rule = first_rule(verdict.rule, allow);
    }
    if (deny || !always_allowed)
        return denial(deny ? DENY_EXPLICIT : DENY_IMPLICIT, deny, NULL);
    return verdict;
}

static void assert_same(struct verdict actual, struct verdict expected)
{
    assert_string_equal(outcome_of(actual), outcome_of(expected));
    assert_ptr_equal(actual.rule, expected.rule);
}

/* Returns the verdict on the request. */
static struct verdict compare_one_question(const struct snapshot *snapshot,
                                           const struct model *model)
{
    AUTO_BUF struct buf host = {0};
    AUTO_BUF struct buf path = {0};
    struct destination destination;
    struct error err;
    if (draw(6))
        draw_name(&host, false);
    else
        buf_append_string(&host, PICK("8.1.0.0", "8.1.0.1", "8.2.0.0", "9.0.0.0", "[2606::1]"));
    draw_path(&path, false);
    assert_true(destination_parse(buf_slice(&host), (uint16_t)(1 + draw(16)), &destination, &err));
    struct question question = {PICK(NULL, "web", "db", "other"), &destination};
    struct http_question request = {slice_of(PICK("GET", "PUT")), buf_slice(&path)};

    struct rule_list scanned = scan(model, &question);
    struct rule_list indexed = explain_matches(snapshot, &question, NULL, NULL);
    assert_int_equal(indexed.count, scanned.count);
    if (indexed.count) {
        qsort(indexed.items, indexed.count, sizeof(struct rule *), scope_compare_ages);
        assert_memory_equal(indexed.items, scanned.items, indexed.count * sizeof(struct rule *));
    }
    struct verdict verdict = authorize_request(snapshot, &question, &request);
    assert_same(authorize_connection(snapshot, &question), scan_connection(scanned));
    assert_same(verdict, scan_request(scanned, &request));
    free(scanned.items);
    free(indexed.items);
    return verdict;
}

static void the_index_agrees_with_a_scan(void **state)
{
    (void)state;
    size_t allowed = 0;
    for (unsigned run = 1; run <= SEEDS; run++) {
        AUTO_FREE struct model *model = xcalloc(1, sizeof *model);
        struct snapshot *snapshot = NULL;
        seed = run;
        for (size_t edit = 0; edit < EDITS; edit++) {
            AUTO_CHANGES struct rule_changes changes = {0};
            for (size_t count = edit ? 1 + draw(3) : 10 * run; count; count--)
                change_slot(model, draw(SLOTS), &changes);
            struct snapshot *next = snapshot_edit(snapshot, &changes, NULL);
            snapshot_unref(snapshot);
            snapshot = next;
            for (size_t i = 0; i < QUESTIONS; i++)
                allowed += compare_one_question(snapshot, model).allowed;
        }
        size_t rule_count = 0;
        for (size_t slot = 0; slot < SLOTS; slot++) {
            rule_count += model->rules[slot] != NULL;
            rule_unref(model->rules[slot]);
        }
        assert_int_equal(snapshot_rule_count(snapshot), rule_count);
        snapshot_unref(snapshot);
    }
    assert_in_range(allowed, SEEDS * EDITS * QUESTIONS / 10, SEEDS * EDITS * QUESTIONS * 9 / 10);
}

static struct snapshot *with_rule(struct snapshot *snapshot, int age, const char *sandbox)
{
    json_auto_t *object = json_pack("{s:s, s:s*, s:[o]}", "decision", "allow", "sandbox", sandbox,
                                    "resources", json_sprintf("n%d.test", age));
    AUTO_CHANGES struct rule_changes changes = {0};
    struct error err;
    struct rule *rule = rule_from_json(object, (struct provenance){RULE_GLOBAL, .age = age}, &err);
    rule_changes_put(&changes, rule);
    rule_unref(rule);
    struct snapshot *next = snapshot_edit(snapshot, &changes, NULL);
    snapshot_unref(snapshot);
    return next;
}

static void additions_share_what_was_compiled(void **state)
{
    (void)state;
    json_auto_t *rules = quoted_json("[{'decision':'allow', 'resources':[]}]");
    for (int i = 0; i < 5000; i++)
        json_array_append_new(json_object_get(json_array_get(rules, 0), "resources"),
                              json_sprintf("old%d.test", i));
    struct snapshot *first = snapshot_of(rules, NULL);
    struct snapshot *latest = snapshot_ref(first);
    for (int age = 1; age <= 1000; age++) {
        AUTO_FREE char *sandbox = xformat("s%d", age);
        latest = with_rule(latest, age, age % 2 ? sandbox : NULL);
        assert_ptr_equal(latest->shared->indexes[0], first->shared->indexes[0]);
        assert_in_range(latest->shared->index_count, 1, 4);
    }
    for (int age = 1; age <= 1000; age++) {
        AUTO_FREE char *sandbox = xformat("s%d", age);
        AUTO_FREE char *name = xformat("n%d.test", age);
        assert_true(ask(latest, (struct asked){name, sandbox}).allowed);
        assert_int_equal(ask(latest, (struct asked){name, "s0"}).allowed, age % 2 == 0);
        assert_false(ask(first, (struct asked){name, sandbox}).allowed);
    }
    struct snapshot *cleared = snapshot_edit(latest, &(struct rule_changes){.cleared = true}, NULL);
    assert_false(ask(cleared, (struct asked){"n1.test", "s1"}).allowed);
    snapshot_unref(cleared);
    snapshot_unref(first);
    snapshot_unref(latest);
}

enum {
    LARGE = 20000, /* enough for an index with gaps */
};

static void a_large_index_finds_every_entry(void **state)
{
    (void)state;
    static const char *const forms[][2] = {
        {"n", "n"}, {"*-db?.", "a-db1."}, {"*-", "web-"}, {"**.", "a.b."}};
    json_auto_t *rules = quoted_json("[{'decision':'allow', 'resources':[]}]");
    for (int i = 0; i < LARGE; i++)
        json_array_append_new(json_object_get(json_array_get(rules, 0), "resources"),
                              json_sprintf("%s%d.test", forms[i % 4][0], i));
    struct snapshot *snapshot = snapshot_of(rules, NULL);
    for (int i = 0; i < LARGE + 1000; i++) {
        AUTO_FREE char *name = xformat("%s%d.test", forms[i % 4][1], i);
        assert_int_equal(ask(snapshot, (struct asked){name}).allowed, i < LARGE);
    }
    snapshot_unref(snapshot);
}

/* Half of the rules share one route, and push many of the rest from their places. */
static void a_crowd_finds_every_route(void **state)
{
    (void)state;
    json_auto_t *rules = json_array();
    for (int i = 0; i < 600; i++) {
        json_t *rule =
            quoted_json("{'decision':'allow', 'resources':['a.com'], 'methods':['GET']}");
        json_t *path = json_sprintf("%s/p%d", i % 2 ? "/*" : "", i);
        json_object_set_new(rule, "paths", json_pack("[o]", path));
        json_array_append_new(rules, rule);
    }
    struct snapshot *snapshot = snapshot_of(rules, NULL);
    for (int i = 0; i < 700; i++) {
        AUTO_FREE char *url = xformat("https://a.com%s/p%d", i % 2 ? "/x" : "", i);
        struct verdict verdict = ask(snapshot, (struct asked){url, .method = "GET"});
        assert_int_equal(verdict.allowed ? verdict.rule->provenance.age : -1, i < 600 ? i : -1);
    }
    snapshot_unref(snapshot);
}

/* Much of the syntax here makes what follows it optional, or other than it looks. */
static void no_regex_is_ruled_out_by_a_suffix_that_it_does_not_need(void **state)
{
    (void)state;
    static const char *const names[] = {"a",   "b",    "a.a",   "a.b",   "b.a",
                                        "b.b", "a.ab", "a.b.a", "a.b.b", "aab"};
    size_t matches = 0;
    seed = 1;
    for (size_t run = 0; run < 6000; run++) {
        AUTO_BUF struct buf text = {0};
        struct error err;
        buf_append_string(&text, "re:");
        for (size_t count = 1 + draw(4); count; count--)
            buf_append_string(&text, draw(2) ? PICK("a", "B", ".*", "\\.a", "[.]b", "\\w+")
                                             : PICK("|", "?", "*", "{0}", ".", "$", "(a|b)", "[(]?",
                                                    "[](]?", "\\(?", "(\\.b)?", "(?x)#", "(?#()",
                                                    "(*ACCEPT)", "\\x61", "\\Q(\\E?", "\\c(?"));
        buf_append_string(&text, PICK("", "\\.a", "[.]B", "\\.b$"));
        json_auto_t *rules =
            json_pack("[{s:s, s:[s]}]", "decision", "allow", "resources", buf_string(&text));
        char canonical[RESOURCE_TEXT_SIZE];
        if (!rule_resource_text(buf_slice(&text), canonical, &err))
            continue;
        struct regex *regex = regex_compile(buf_slice(&text), true, &err);
        struct snapshot *snapshot = snapshot_of(rules, NULL);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            bool expected = regex_match(regex, slice_of(names[i])) == MATCH_YES;
            if (ask(snapshot, (struct asked){names[i]}).allowed != expected)
                fail_msg("%s on %s", buf_string(&text), names[i]);
            matches += expected;
        }
        snapshot_unref(snapshot);
        regex_free(regex);
    }
    assert_true(matches > 1000);
}

/* It would reach its match limit, and so make the decision an error, if it were tried. */
static void a_regex_is_not_tried_on_a_name_with_another_suffix(void **state)
{
    (void)state;
    json_auto_t *rules = quoted_json("[{'decision':'allow', 'resources':['re:(a|aa)+[.]com']}]");
    struct snapshot *snapshot = snapshot_of(rules, NULL);
    struct asked same = {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab.com"};
    struct asked other = {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab.com.org"};
    assert_string_equal(outcome_of(ask(snapshot, same)), "error");
    assert_string_equal(outcome_of(ask(snapshot, other)), "implicit");
    snapshot_unref(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_scan),
        cmocka_unit_test(additions_share_what_was_compiled),
        cmocka_unit_test(a_large_index_finds_every_entry),
        cmocka_unit_test(a_crowd_finds_every_route),
        cmocka_unit_test(no_regex_is_ruled_out_by_a_suffix_that_it_does_not_need),
        cmocka_unit_test(a_regex_is_not_tried_on_a_name_with_another_suffix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
