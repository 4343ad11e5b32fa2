#include "common/alloc.h"
#include "common/text.h"
#include "credstore/credential.h"
#include "credstore/row.h"
#include "tests/unit/credstore/fixture.h"
#include "tests/unit/quoted_json.h"

#define KEY_BLOCK                                                                                  \
    "{'service': 'groq', 'in_phase': true,"                                                        \
    " 'apiKey': {'inject': [{'domain': 'a.test', 'scheme': 'bearer'}]},"                           \
    " 'oauth': {'tokenEndpoint': {'host': 'id.test'}, 'resourceHosts': ['a.test']}}"
#define LOGIN_BLOCK(in_phase, host)                                                                \
    "{'service': 's', 'in_phase': " in_phase ","                                                   \
    " 'oauth': {'tokenEndpoint': {'host': 'id.test'}, 'resourceHosts': ['" host "']}}"

static void put(const struct fixture *fixture, struct secret_terms terms, const char *payload)
{
    struct error err;
    assert_ok(secret_row_put(fixture->db, fixture->home, &terms, slice_of(payload), 0, &err), &err);
}

/* `blocks` are those of sandbox "web", written with single quotes. */
static struct keyring *rebuild(const struct fixture *fixture, const char *blocks,
                               struct keyring *previous)
{
    struct error err;
    AUTO_FREE char *text = xformat("{'web': [%s]}", blocks);
    json_auto_t *declarations = quoted_json(text);
    struct keyring *keyring =
        keyring_build(fixture->db, fixture->home, declarations, previous, &err);
    assert_ok(keyring, &err);
    keyring_unref(previous);
    return keyring;
}

static void assert_list(const struct credential *each, const char *expected)
{
    static const char *const kinds[] = {"custom", "key", "login", "registry"};
    AUTO_BUF struct buf list = {0};
    for (; each; each = each->next)
        buf_printf(&list, "%s:%s ", kinds[each->kind], each->name.ptr);
    assert_string_equal(buf_string(&list), expected);
}

static void lists_are_in_order_and_hide_what_they_replace(void **state)
{
    put(*state, (struct secret_terms){SECRET_REGISTRY, NULL, "r.test", "r.test"}, "value");
    put(*state, (struct secret_terms){SECRET_SERVICE, NULL, "xai"}, "value");
    put(*state, (struct secret_terms){SECRET_SERVICE, NULL, "groq"}, "value");
    put(*state, (struct secret_terms){SECRET_SERVICE, NULL, "mistral"}, "value");
    put(*state, (struct secret_terms){SECRET_CUSTOM, NULL, NULL, "a.test", "all"}, "value");
    put(*state, (struct secret_terms){SECRET_SERVICE, "web", "mistral"}, "value");
    put(*state, (struct secret_terms){SECRET_CUSTOM, "web", NULL, "a.test", "own"}, "value");
    struct keyring *keyring = rebuild(*state, KEY_BLOCK, NULL);
    assert_list(keyring_credentials(keyring, "other"),
                "custom:all key:xai key:groq key:mistral registry:r.test ");
    assert_list(keyring_credentials(keyring, "web"),
                "custom:own key:groq key:mistral login:groq custom:all key:xai registry:r.test ");
    keyring_unref(keyring);
}

/* The reference keeps its address from being used again. */
static struct supply *first_supply(const struct keyring *keyring)
{
    return supply_ref(keyring_credentials(keyring, "web")->supply);
}

static void a_commands_supply_lasts_until_its_row_is_written(void **state)
{
    const struct secret_terms terms = {SECRET_SERVICE, NULL, "xai", .source = SOURCE_COMMAND};
    put(*state, terms, "true");
    struct keyring *keyring = rebuild(*state, "", NULL);
    struct supply *supply = first_supply(keyring);
    keyring = rebuild(*state, "", keyring);
    assert_ptr_equal(keyring_credentials(keyring, "web")->supply, supply);
    put(*state, terms, "true");
    keyring = rebuild(*state, "", keyring);
    assert_ptr_not_equal(keyring_credentials(keyring, "web")->supply, supply);
    supply_unref(supply);
    keyring_unref(keyring);
}

static void a_logins_supply_outlasts_a_phase_but_not_its_terms(void **state)
{
    struct keyring *keyring = rebuild(*state, LOGIN_BLOCK("true", "a.test"), NULL);
    struct supply *supply = first_supply(keyring);
    keyring = rebuild(*state, LOGIN_BLOCK("false", "a.test"), keyring);
    assert_null(keyring_credentials(keyring, "web"));
    keyring = rebuild(*state, LOGIN_BLOCK("true", "a.test"), keyring);
    assert_ptr_equal(keyring_credentials(keyring, "web")->supply, supply);
    keyring = rebuild(*state, LOGIN_BLOCK("true", "b.test"), keyring);
    assert_ptr_not_equal(keyring_credentials(keyring, "web")->supply, supply);
    supply_unref(supply);
    keyring_unref(keyring);
}

static void a_login_that_has_no_row_is_forgotten(void **state)
{
    struct keyring *keyring = rebuild(*state, LOGIN_BLOCK("true", "a.test"), NULL);
    struct supply *supply = first_supply(keyring);
    assert_true(supply_put(supply, &(struct supply_content){SLICE("token")}));
    keyring = rebuild(*state, LOGIN_BLOCK("true", "a.test"), keyring);
    assert_ptr_not_equal(keyring_credentials(keyring, "web")->supply, supply);
    supply_unref(supply);
    keyring_unref(keyring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(lists_are_in_order_and_hide_what_they_replace),
        FIXTURE_TEST(a_commands_supply_lasts_until_its_row_is_written),
        FIXTURE_TEST(a_logins_supply_outlasts_a_phase_but_not_its_terms),
        FIXTURE_TEST(a_login_that_has_no_row_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
