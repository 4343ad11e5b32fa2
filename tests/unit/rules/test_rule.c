#include "tests/unit/quoted_json.h"

#include "rules/rule.h"

static void assert_json(json_t *actual, const char *quoted)
{
    json_auto_t *expected = quoted_json(quoted);
    if (!json_equal(actual, expected))
        fail_msg("got %s", json_dumps(actual, 0));
    json_decref(actual);
}

static void a_rule_is_made_canonical(void **state)
{
    (void)state;
    json_auto_t *object =
        quoted_json("{'id':'r1', 'decision':'deny', 'sandbox':'web', 'methods':['get','GET'],"
                    " 'resources':['A.test:*','a.test.','b.test:1']}");
    struct error err;
    struct rule *rule = rule_from_json(object, PROVENANCE_ADDED, &err);
    assert_ok(rule != NULL, &err);
    INVARIANT(rule);
    assert_string_equal(rule->label, "local:r1");
    assert_int_equal(rule->provenance.source, RULE_LOCAL);
    assert_null(rule_warning(rule));
    assert_json(rule_to_definition(rule),
                "{'id':'r1', 'decision':'deny', 'sandbox':'web', 'methods':['GET'],"
                " 'paths':['/**'], 'resources':['a.test','b.test:1']}");
    assert_json(rule_to_json(rule),
                "{'id':'r1', 'name':'r1', 'policy_id':'local-policy', 'scope':'sandbox:web',"
                " 'resource_type':'http', 'decision':'deny', 'resources':['a.test','b.test:1'],"
                " 'actions':['net:connect:tcp','net:connect:udp'], 'methods':['GET'],"
                " 'paths':['/**'], 'origin':'local', 'status':'active', 'editable':true,"
                " 'provenance':{'created_via':'added'}}");
    rule_unref(rule);
}

static void a_definition_survives_reading(void **state)
{
    (void)state;
    static const char definition[] = "{'id':'r', 'name':'DNS', 'decision':'allow', 'private':true,"
                                     " 'protocols':['udp'], 'resources':['**:53']}";
    json_auto_t *object = quoted_json(definition);
    struct error err;
    struct rule *rule = rule_from_json(object, PROVENANCE_ADDED, &err);
    assert_ok(rule != NULL, &err);
    assert_json(rule_to_definition(rule), definition);
    assert_contains(rule_warning(rule), "UDP");
    rule_unref(rule);
    assert_null(rule_from_json(object, (struct provenance){RULE_KIT}, &err));
    assert_contains(err.message, "private");
}

static void bad_rules_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'decision':'block'}", "allow or deny"},
        {"{'resources':[]}", "'resources' is empty"},
        {"{'resources':['a.test','*']}", "write '**'"},
        {"{'methods':[]}", "'methods' is empty"},
        {"{'methods':['*']}", "ANY"},
        {"{'methods':['GET'], 'paths':['x']}", "start with '/'"},
        {"{'methods':['GET'], 'query':['x']}", "name=value"},
        {"{'methods':['GET'], 'protocols':['udp']}", "add tcp"},
        {"{'paths':['/x']}", "needs methods"},
        {"{'query':['a=b']}", "needs methods"},
        {"{'protocols':['icmp']}", "tcp or udp"},
        {"{'protocols':[]}", "empty"},
        {"{'private':true}", "for allows"},
        {"{'id':'a b'}", "rule id"},
        {"{'name':'a\\nb'}", "rule name"},
        {"{'sandbox':''}", "sandbox"},
        {"{'method':['GET']}", "did you mean 'methods'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *object = quoted_json("{'decision':'deny', 'resources':['a.test']}");
        struct error err;
        json_object_update_new(object, quoted_json(cases[i][0]));
        assert_null(rule_from_json(object, PROVENANCE_ADDED, &err));
        assert_int_equal(err.code, ERROR_INVALID);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_is_made_canonical),
        cmocka_unit_test(a_definition_survives_reading),
        cmocka_unit_test(bad_rules_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
