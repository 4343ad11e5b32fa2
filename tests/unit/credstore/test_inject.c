#include "credstore/inject.h"
#include "tests/unit/credstore/fixture.h"

#define KEY "'env':'KEY', 'placeholder':'PH-1', 'value':' SECRET\\n'"
#define ON_A "'hosts':['a.test'], "
#define BEARER ", 'header':'Authorization', 'format':'Bearer %s'"

/* What is left out is a GET over TLS from the sandbox web to a.test:443. */
struct example {
    const char *sent;     /* "Name:value|Name:value" */
    const char *expected; /* NULL if unchanged */
    const char *outcome;  /* how "+INJECTED -LEFT reason" begins; NULL for nothing to say */
    const char *authority, *method, *sandbox;
    bool cleartext, refused;
    const char *target;
    const char *hidden; /* "text|text"; not checked if NULL */
};

static struct destination destination_of(const char *authority)
{
    struct error err;
    struct destination destination;
    assert_ok(destination_parse(slice_of(authority), 443, &destination, &err), &err);
    return destination;
}

static struct keyring *load(const struct fixture *fixture)
{
    struct error err;
    struct keyring *keyring = keyring_load(fixture->db, fixture->home, &err);
    assert_ok(keyring, &err);
    return keyring;
}

static void assert_outcome(const struct injection *outcome, const char *expected)
{
    AUTO_BUF struct buf text = {0};
    for (const struct injection *each = outcome; each && each->name; each = each->next)
        buf_printf(&text, "%s%c%s%s%s", each == outcome ? "" : " ", each->injected ? '+' : '-',
                   each->name, each->reason ? " " : "", each->reason ? each->reason : "");
    bool exact = !expected || !strchr(expected, ' ');
    assert_slice_equal(slice_head(buf_slice(&text), exact ? SIZE_MAX : strlen(expected)),
                       expected ? expected : "");
}

static void assert_hidden(const struct hidden_text *hidden, const char *expected)
{
    AUTO_BUF struct buf text = {0};
    for (const struct hidden_text *each = hidden; each; each = each->next)
        buf_printf(&text, "%s%.*s", each == hidden ? "" : "|", SLICE_ARG(each->text));
    assert_string_equal(buf_string(&text), expected);
}

static void check(const struct fixture *fixture, struct example example)
{
    struct keyring *keyring = load(fixture);
    struct destination destination =
        destination_of(example.authority ? example.authority : "a.test");
    struct arena arena = {0};
    struct fields fields = {0};
    struct slice rest = slice_of(example.sent);
    for (struct slice line, name, value; slice_next(&rest, '|', &line);) {
        assert_true(slice_cut(line, ':', &name, &value));
        assert_true(fields_add(&fields, &arena, name, value));
    }
    struct inject_request request = {
        .sandbox = example.sandbox ? example.sandbox : "web",
        .destination = &destination,
        .tls = !example.cleartext,
        .method = slice_of(example.method ? example.method : "GET"),
        .fields = &fields,
        .arena = &arena,
        .target = slice_of(example.target ? example.target : "/"),
    };
    struct inject_outcome outcome;
    assert_int_equal(inject(keyring, &request, &outcome),
                     example.refused ? INJECT_REFUSED : INJECT_DONE);
    assert_outcome(&outcome.noted, example.outcome);
    keyring_unref(keyring); /* the fields must not depend on it */
    AUTO_BUF struct buf result = {0};
    for (size_t i = 0; i < fields.count; i++)
        buf_printf(&result, "%s%.*s:%.*s", i ? "|" : "", SLICE_ARG(fields.items[i].name),
                   SLICE_ARG(fields.items[i].value));
    assert_string_equal(buf_string(&result), example.expected ? example.expected : example.sent);
    if (example.hidden)
        assert_hidden(outcome.hidden, example.hidden);
    arena_release(&arena);
}

#define CHECK(...) check(*state, (struct example){__VA_ARGS__})

static void placeholder_is_replaced_where_it_stands(void **state)
{
    CHECK("A:PH-1");
    fixture_set(*state, ON_A KEY);
    CHECK("Authorization:Bearer other");
    CHECK("Authorization:Bearer PH-1", "Authorization:Bearer SECRET", "+KEY");
    CHECK("Cookie:a=PH-1; b=PH-1|X-Key:PH-1", "Cookie:a=SECRET; b=SECRET|X-Key:SECRET", "+KEY");
    CHECK("Authorization:Basic PH-1", "Authorization:Basic SECRET", "+KEY");
    /* user:PH-1, then PH-1: with no padding, then user:other */
    CHECK("Authorization:Basic dXNlcjpQSC0x", "Authorization:Basic dXNlcjpTRUNSRVQ=", "+KEY");
    CHECK("authorization:basic  UEgtMTo", "authorization:Basic U0VDUkVUOg==", "+KEY");
    CHECK("Authorization:Basic dXNlcjpvdGhlcg==");
    fixture_set(*state, ON_A "'env':'KEY', 'value':'PH-1PH-1'");
    CHECK("A:PH-1", "A:PH-1PH-1", "+KEY");
}

static void sentinel_that_is_left_has_its_reason(void **state)
{
    fixture_set(*state, ON_A KEY);
    CHECK("A:PH-1", NULL, "-KEY the secret is not bound", "b.test");
    CHECK("A:Basic dXNlcjpQSC0x", NULL, "-KEY the secret is not bound", "a.test:8443");
    CHECK("A:PH-1", NULL, "-KEY cleartext", .cleartext = true);
    CHECK("A:PH-1", NULL, "-KEY cleartext", "a.test:80", .cleartext = true);
    CHECK("A:PH-1", NULL, "-KEY a TRACE", .method = "TRACE");
    CHECK("A:PH-1|X-HTTP-Method-Override:trace", NULL, "-KEY a TRACE");
    CHECK("A:PH-1|X_HTTP_Method_Override:TRACE", NULL, "-KEY a TRACE");
    CHECK("A:PH-1|X-HTTP-Method:GET, TRACE", NULL, "-KEY a TRACE");
    CHECK("User_Agent:PH-1|X_Request_Id:PH-1|Content_Type:PH-1", NULL,
          "-KEY the placeholder is in a field that origins");
    CHECK("Host:PH-1|User-Agent:PH-1|Referer:PH-1|ORIGIN:PH-1|Content-Type:PH-1|X-Request-ID:PH-1",
          NULL, "-KEY the placeholder is in a field that origins");
    fixture_set(*state, ON_A KEY ", 'header':'X-Key'");
    CHECK("x-key:k PH-1", "x-key:k SECRET", "+KEY");
    CHECK("A:PH-1", NULL, "-KEY the placeholder is in another field");
    CHECK("A:PH-1|X-Key:PH-1", "A:PH-1|X-Key:SECRET", "+KEY the placeholder is in another field");
    AUTO_BUF struct buf flood = {0};
    buf_append_string(&flood, "X-Key:");
    for (int i = 0; i < 33; i++)
        buf_append_string(&flood, "PH-1");
    CHECK(buf_string(&flood), NULL, "-KEY the request repeats");
}

static void cleartext_reaches_only_this_machine(void **state)
{
    fixture_set(*state, "'hosts':['localhost', '127.0.0.1:81', '[::1]:81', '10.0.0.1:81'], " KEY);
    CHECK("A:PH-1", "A:SECRET", "+KEY", "localhost:8080", .cleartext = true);
    CHECK("A:PH-1", "A:SECRET", "+KEY", "host.docker.internal:1", .cleartext = true);
    CHECK("A:PH-1", "A:SECRET", "+KEY", "127.0.0.1:81", .cleartext = true);
    CHECK("A:PH-1", "A:SECRET", "+KEY", "[::1]:81", .cleartext = true);
    CHECK("A:PH-1", NULL, "-KEY the secret is not bound", "127.0.0.1:82", .cleartext = true);
    CHECK("A:PH-1", NULL, "-KEY cleartext", "10.0.0.1:81", .cleartext = true);
}

static void format_always_sets_the_whole_field(void **state)
{
    fixture_set(*state, ON_A KEY BEARER);
    CHECK("A:b", "A:b|Authorization:Bearer SECRET", "+KEY");
    CHECK("authorization:mine|A:b|Authorization:too", "authorization:Bearer SECRET|A:b", "+KEY");
    CHECK("Authorization:mine|Authorization:token PH-1", "Authorization:Bearer SECRET", "+KEY");
    CHECK("Authorization:Basic dXNlcjpQSC0x", "Authorization:Basic dXNlcjpTRUNSRVQ=", "+KEY");
    CHECK("Authorization:Basic dXNlcjpvdGhlcg==", "Authorization:Bearer SECRET", "+KEY");
    CHECK("A:b", .authority = "b.test");
    CHECK("A:b", .cleartext = true);
    CHECK("A:b", .method = "TRACE");
}

static void one_credential_takes_each_field(void **state)
{
    fixture_set(*state, ON_A "'env':'ALL', 'placeholder':'PH-all', 'value':'g'" BEARER);
    fixture_set(*state,
                ON_A "'env':'OWN', 'placeholder':'PH-own', 'value':'o', 'sandbox':'web'" BEARER);
    fixture_set(*state, ON_A KEY);
    CHECK("A:b", "A:b|Authorization:Bearer o", "+OWN");
    CHECK("A:PH-own", "A:PH-own|Authorization:Bearer g", "+ALL", .sandbox = "db");
    CHECK("Authorization:PH-all", "Authorization:Bearer g", "+ALL");
    CHECK("Authorization:key PH-1", "Authorization:key SECRET", "+KEY");
    CHECK("Authorization:PH-all PH-own", "Authorization:Bearer o", "+OWN -ALL another secret");
    CHECK("Via:PH-all|A:PH-1", "Via:PH-all|A:SECRET|Authorization:Bearer o", "+KEY +OWN -ALL ");
    fixture_set(*state, ON_A "'env':'MINE', 'placeholder':'PH-1', 'value':'m', 'sandbox':'web'");
    CHECK("Authorization:PH-1", "Authorization:m", "+MINE");
    CHECK("Authorization:PH-1", "Authorization:SECRET", "+KEY", .sandbox = "db");
}

static void mode_says_when_the_field_is_set(void **state)
{
    fixture_set(*state, ON_A KEY BEARER ", 'mode':'sentinel'");
    CHECK("A:b");
    CHECK("Authorization:Bearer mine");
    CHECK("Authorization:token PH-1", "Authorization:Bearer SECRET", "+KEY");
    fixture_set(*state, ON_A KEY ", 'header':'X-Key', 'format':'%s', 'mode':'strict'");
    CHECK("A:b", "A:b|X-Key:SECRET", "+KEY");
    CHECK("X-Key:", "X-Key:SECRET", "+KEY");
    CHECK("X-Key:PH-1", "X-Key:SECRET", "+KEY");
    CHECK("X-Key:mine", NULL, "-KEY the secret's mode is strict", .refused = true);
    CHECK("X-Key:PH-1|X-Key:mine", NULL, "-KEY the secret's mode", .refused = true);
    CHECK("X-Key:PH-1|X_Key:mine", NULL, "-KEY the secret's mode", .refused = true);
    CHECK("X-Key:PH-1|Authorization:mine", NULL, "-KEY the secret's mode", .refused = true);
    CHECK("X-Key:PH-1|Authorization:Bearer mine, PH-1", NULL, "-KEY the ", .refused = true);
    CHECK("X-Key:mine", .authority = "b.test");
}

static void every_reading_of_the_path_must_match(void **state)
{
    fixture_set(*state, ON_A KEY ", 'path':'/v1/**'");
    CHECK("A:PH-1", "A:SECRET", "+KEY", .target = "/v1/a?b=/../c");
    CHECK("A:PH-1", "A:SECRET", "+KEY", .target = "/v1/@scope%2fname");
    const char *outside[] = {"/",       "/v2/a",      "/V1/a",      "/v1/../a", "/v1/%2e%2e/a",
                             "/v1%2fa", "/v1/..;b/a", "/v1/..%2fa", "/v1;b/a",  "*"};
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        CHECK("A:PH-1", NULL, "-KEY the secret is not bound to this path", .target = outside[i]);
}

static void cleartext_can_be_allowed(void **state)
{
    fixture_set(*state, ON_A KEY ", 'allow_cleartext':true");
    CHECK("A:PH-1", "A:SECRET", "+KEY", "a.test:80", .cleartext = true);
    CHECK("A:PH-1", "A:SECRET", "+KEY");
    CHECK("A:PH-1", NULL, "-KEY the secret is not bound", "a.test:81", .cleartext = true);
}

static void placeholder_in_the_url_is_reported(void **state)
{
    fixture_set(*state, ON_A KEY);
    CHECK("A:b", NULL, "-KEY the placeholder is in the URL", .target = "/?key=PH-1");
}

static void bound_values_are_hidden_even_if_not_sent(void **state)
{
    fixture_set(*state, ON_A "'env':'KEY', 'placeholder':'PH-1', 'value':'12345678'");
    fixture_set(*state, ON_A "'env':'SHORT', 'value':'1234567'");
    fixture_set(*state, ON_A "'env':'OPEN', 'value':'abcdefgh', 'no_scrub':true");
    CHECK("A:b", .hidden = "12345678");
    CHECK("A:b", .method = "TRACE", .hidden = "12345678");
    CHECK("A:b", .authority = "b.test", .hidden = "");
    CHECK("A:Basic dXNlcjpQSC0x", "A:Basic dXNlcjoxMjM0NTY3OA==", "+KEY",
          .hidden = "12345678|dXNlcjoxMjM0NTY3OA==");
}

static void bindings_cover_their_hosts_and_ports(void **state)
{
    fixture_set(
        *state,
        "'hosts':['*.a.test', 'b.test:*', 'c.test:80-90', '10.0.0.0/8', 'localhost:81'], " KEY);
    fixture_set(*state, "'hosts':['own.test'], 'value':'v', 'sandbox':'web'");
    const struct {
        const char *sandbox, *authority;
        bool bound;
    } cases[] = {
        {"web", "x.a.test", true}, {"web", "x.a.test:80", false}, {"web", "a.test", false},
        {"web", "b.test:1", true}, {"web", "c.test:85", true},    {"web", "c.test", false},
        {NULL, "10.1.2.3", true},  {NULL, "10.1.2.3:80", false},  {NULL, "localhost:82", false},
        {"web", "own.test", true}, {"db", "own.test", false},     {NULL, "own.test", false},
    };
    struct keyring *keyring = load(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination destination = destination_of(cases[i].authority);
        if (inject_is_bound(keyring, cases[i].sandbox, &destination) != cases[i].bound)
            fail_msg("wrong for %s", cases[i].authority);
    }
    keyring_unref(keyring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(placeholder_is_replaced_where_it_stands),
        FIXTURE_TEST(sentinel_that_is_left_has_its_reason),
        FIXTURE_TEST(cleartext_reaches_only_this_machine),
        FIXTURE_TEST(format_always_sets_the_whole_field),
        FIXTURE_TEST(one_credential_takes_each_field),
        FIXTURE_TEST(mode_says_when_the_field_is_set),
        FIXTURE_TEST(every_reading_of_the_path_must_match),
        FIXTURE_TEST(cleartext_can_be_allowed),
        FIXTURE_TEST(placeholder_in_the_url_is_reported),
        FIXTURE_TEST(bound_values_are_hidden_even_if_not_sent),
        FIXTURE_TEST(bindings_cover_their_hosts_and_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
