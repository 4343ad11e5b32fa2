/* Where one list is repeated for each item of another, a short text must not cost without end. */
#include "rules/org.h"
#include "rules/policy_file_sbx.h"
#include "tests/unit/unit.h"

static void append_names(struct buf *text, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_printf(text, "%s\"n%zu\"", i ? "," : "", i);
}

/* Two policies alike. */
static bool read_org(size_t profiles, size_t resources, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    buf_append_string(&text, "{org: o, serial: 1, policies: [");
    for (int i = 0; i < 2; i++) {
        buf_printf(&text, "{name: p%d, profiles: [", i);
        append_names(&text, profiles);
        buf_append_string(&text, "], rules: [{decision: deny, resources: [");
        append_names(&text, resources);
        buf_append_string(&text, "]}]},");
    }
    buf_append_string(&text, "]}");
    struct org_document *document = org_document_read(buf_slice(&text), "org.json", err);
    bool accepted = document != NULL;
    org_document_unref(document);
    return accepted;
}

static void profiles_and_their_copies_of_rules_are_limited(void **state)
{
    (void)state;
    struct error err;
    assert_ok(read_org(2048, 1, &err), &err);
    assert_false(read_org(2049, 1, &err));
    assert_contains(err.message, "more than 4096 times");
    assert_ok(read_org(2000, 1000, &err), &err);
    assert_false(read_org(2000, 1001, &err));
    assert_contains(err.message, "more than 4000000 resources");
}

static bool read_listing(size_t methods, struct error *err)
{
    size_t left_out;
    AUTO_BUF struct buf text = {0};
    AUTO_POLICY_FILE struct policy_file file = {.path = "sbx.json"};
    buf_append_string(&text, "rules: [{resource_type: http, scope: global, decision: deny, "
                             "actions: ['net:connect:tcp'], "
                             "http_targets: [{host: a.test, path: /}], methods: [");
    append_names(&text, methods);
    buf_append_string(&text, "]}]");
    return policy_file_read_sbx(&file, buf_slice(&text), &left_out, err);
}

static void what_the_targets_of_a_listing_share_is_limited(void **state)
{
    (void)state;
    struct error err;
    assert_ok(read_listing(63, &err), &err);
    assert_false(read_listing(64, &err));
    assert_contains(err.message, "sbx.json:1: this entry has more than 64 methods and actions");
}

/* To pass the blanks once for each word would take minutes. */
static void final_blanks_are_not_read_again_for_each_tag(void **state)
{
    (void)state;
    struct error err;
    AUTO_BUF struct buf text = {0};
    AUTO_POLICY_FILE struct policy_file file = {.path = "policy.yaml"};
    buf_append_string(&text, "{name: p, rules: []} #");
    for (int i = 0; i < 50000; i++)
        buf_append_string(&text, "%TAG");
    buf_printf(&text, "%*s", (int)MIB, "");
    assert_ok(policy_file_read(&file, buf_slice(&text), &err), &err);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_and_their_copies_of_rules_are_limited),
        cmocka_unit_test(what_the_targets_of_a_listing_share_is_limited),
        cmocka_unit_test(final_blanks_are_not_read_again_for_each_tag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
