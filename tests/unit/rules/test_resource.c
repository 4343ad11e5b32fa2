#include "tests/unit/unit.h"

#include "rules/resource.h"

static struct resource parsed(const char *text)
{
    struct resource resource;
    struct error err;
    assert_ok(resource_parse(slice_of(text), &resource, &err), &err);
    return resource;
}

static void canonical_text_parses_to_itself(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Example.COM.:0443", "example.com:443"},
        {"a.test:1-65535", "a.test:*"},
        {"a.test:80-80", "a.test:80"},
        {"**.:8000-8999", "**:8000-8999"},
        {"*.Bücher.test", "*.xn--bcher-kva.test"},
        {"faß.test", "xn--fa-hia.test"},
        {"[A-C]x.test:1", "[a-c]x.test:1"},
        {"host.docker.internal:80", "localhost:80"},
        {"10.1.*.*:22", "10.1.0.0/16:22"},
        {"*.*.*.*", "0.0.0.0/0"},
        {"10.0.0.1/32", "10.0.0.1"},
        {"[::ffff:10.0.0.0/104]", "10.0.0.0/8"},
        {"[2001:DB8::/32]", "2001:db8::/32"},
        {"[2001:db8::/32]:443", "[2001:db8::/32]:443"},
        {"::1/128", "[::1]"},
        {"::/0", "::/0"},
        {"re.:443", "re.:443"},
        {"ASN.:1-2", "asn.:1-2"},
        {"country.:*", "country.:*"},
        {"Country:de:22", "country:DE:22"},
        {"ASN:13335", "asn:13335"},
        {"re:(?:A|b){1,2}\\D", "re:(?:A|b){1,2}\\D"},
        {"re.", "re"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t spelling = 0; spelling < 2; spelling++) {
            struct resource resource = parsed(cases[i][spelling]);
            char text[RESOURCE_TEXT_SIZE];
            assert_string_equal(resource_format(&resource, text), cases[i][1]);
        }
    }
}

static void refusals_give_the_mend(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "no host"},
        {"*", "write '**'"},
        {"*:443", "write '**'"},
        {"a**.test", "whole label"},
        {"***.test", "whole label"},
        {"2001:db8::1", "write [2001:db8::1]"},
        {"2001:db8::/32:443", "[2001:db8::/32]:443"},
        {"10.0.0.1/8", "write 10.0.0.0/8"},
        {"10.0.0.0/33", "0 to 32"},
        {"a.test:0", "1 to 65535"},
        {"a.test:65536", "1 to 65535"},
        {"a.test:9-8", "rising"},
        {"a.test:", "bad port"},
        {"[::1]80", "bad port"},
        {"https://a.test/v1/x?y", "write a.test. To cover only some requests"},
        {"a.test/v1", "--path '/v1'"},
        {"re:", "empty"},
        {"re:*.a.com", "not a valid regular expression"},
        {"re:(*UTF)a", "not a valid regular expression"},
        {"re:a.*:443", "leave the port out"},
        {"country:Germany", "two-letter"},
        {"country:UK", "country:GB"},
        {"country:DE:0", "bad port"},
        {"asn:AS13335", "asn:13335"},
        {"asn:0", "asn:13335"},
        {"asn:4294967296", "asn:13335"},
        {"10.1.*", "CIDR"},
        {"10.*.1.*", "CIDR"},
        {"10.0.0.1?", "CIDR"},
        {"300.1.*.*", "CIDR"},
        {"a[1.test", "class"},
        {"a[].test", "class"},
        {"a[!].test", "class"},
        {"a[z-a].test", "class"},
        {"*..test", "empty label"},
        {".a.test", "**.example.com"},
        {"*.a b", "character"},
        {"bü*.test", "xn--"},
        {"＊.test", "xn--"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct resource resource;
        struct error err;
        if (resource_parse(slice_of(cases[i][0]), &resource, &err))
            fail_msg("%s was accepted", cases[i][0]);
        assert_contains(err.message, cases[i][1]);
    }
}

static void resources_match_destinations(void **state)
{
    (void)state;
    static const struct {
        const char *resource, *destination;
        bool matches;
    } cases[] = {
        {"a.test", "a.test:1", true},
        {"a.test", "b.a.test:1", false},
        {"a.test:2-3", "a.test:3", true},
        {"a.test:2-3", "a.test:4", false},
        {"*.test", "a.test:1", true},
        {"*.test", "a.b.test:1", false},
        {"**.test", "a.b.test:1", true},
        {"**.test", "test:1", false},
        {"a.**.test", "a.b.c.test:1", true},
        {"a.**.test", "a.test:1", false},
        {"crl*.test", "crl.test:1", true},
        {"a?b.test", "a.b.test:1", false},
        {"a[!1]b.test", "a.b.test:1", false},
        {"a[!1].test", "a_.test:1", true},
        {"n[a-c-].test", "n-.test:1", true},
        {"n[a-c].test", "nd.test:1", false},
        {"**", "[::1]:1", true},
        {"**.**", "1.2.3.4:1", false},
        {"10.0.0.0/8", "10.9.9.9:1", true},
        {"::/0", "10.9.9.9:1", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct resource resource = parsed(cases[i].resource);
        struct destination destination;
        struct error err;
        assert_ok(destination_parse(slice_of(cases[i].destination), 0, &destination, &err), &err);
        if (resource_matches(&resource, &destination) != cases[i].matches)
            fail_msg("%s against %s", cases[i].resource, cases[i].destination);
    }
}

static void a_destination_has_a_literal_resource(void **state)
{
    (void)state;
    static const char *const cases[] = {"a.test:443", "10.0.0.1:22", "[2001:db8::1]:80"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination destination;
        struct resource resource;
        struct error err;
        char text[RESOURCE_TEXT_SIZE];
        assert_ok(destination_parse(slice_of(cases[i]), 0, &destination, &err), &err);
        resource_from_destination(&destination, &resource);
        assert_string_equal(resource_format(&resource, text), cases[i]);
        assert_true(resource_matches(&resource, &destination));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(canonical_text_parses_to_itself),
        cmocka_unit_test(refusals_give_the_mend),
        cmocka_unit_test(resources_match_destinations),
        cmocka_unit_test(a_destination_has_a_literal_resource),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
