#include "tests/unit/common/support.h"

#include "common/address.h"

static struct address address_of(const char *text)
{
    struct address address;
    assert_true(address_parse(slice_of(text), &address));
    return address;
}

static bool contains(const char *range, const char *text)
{
    struct error err;
    struct cidr cidr;
    struct address address = address_of(text);
    assert_ok(cidr_parse(slice_of(range), &cidr, &err), &err);
    return cidr_list_contains(&(struct cidr_list){&cidr, 1}, &address);
}

static void test_only_canonical_addresses_parse(void **state)
{
    static const char *const bad[] = {"",           "127.1",     "0177.0.0.1", "0x7f.0.0.1",
                                      "2130706433", "1.2.3.256", "1.2.3.4.",   " 1.2.3.4",
                                      "[::1]",      "fe80::1%lo"};
    struct address address;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(address_parse(slice_of(bad[i]), &address));
    assert_false(address_parse(SLICE("1.2.3.4\0x"), &address));
}

static void test_a_mapped_address_is_its_ipv4_one(void **state)
{
    char text[ADDRESS_TEXT_SIZE];
    struct address mapped = address_of("::ffff:127.0.10.100");
    struct address any = address_of("0.0.0.0");
    (void)state;
    assert_string_equal(address_format(&mapped, text), "127.0.10.100");
    assert_true(address_is_ipv4(&mapped) && address_is_loopback(&mapped));
    assert_false(address_is_unspecified(&mapped));
    assert_true(address_is_unspecified(&any));
}

static void test_formatted_addresses_parse_back(void **state)
{
    (void)state;
    for (int round = 0; round < 1000; round++) {
        char text[ADDRESS_TEXT_SIZE];
        struct address address;
        for (size_t i = 0; i < sizeof address.bytes; i++)
            address.bytes[i] = seeded_below(2) ? (uint8_t)seeded_below(256) : 0;
        if (round % 2)
            address = address_from_ipv4(address.bytes);
        struct address parsed = address_of(address_format(&address, text));
        assert_true(address_equal(&parsed, &address));
    }
}

static void test_ranges(void **state)
{
    (void)state;
    assert_true(contains("172.16.0.0/12", "172.31.255.255"));
    assert_false(contains("172.16.0.0/12", "172.32.0.0"));
    assert_true(contains("10.0.0.0/8", "::ffff:10.1.2.3"));
    assert_true(contains("fc00::/7", "fdff::1"));
    assert_false(contains("192.0.2.1", "192.0.2.0"));
    assert_false(contains("::/0", "192.0.2.1"));
    assert_false(contains("0.0.0.0/0", "::1"));
}

static void test_bad_ranges_say_how_to_mend_them(void **state)
{
    static const char *const cases[][2] = {
        {"10.1.2.3/8", "write 10.0.0.0/8"}, {"10.0.0.0/33", "from 0 to 32"},
        {"::/129", "from 0 to 128"},        {"10.0.0.0/", "prefix length"},
        {"a.test", "not an address"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct cidr cidr;
        assert_false(cidr_parse(slice_of(cases[i][0]), &cidr, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static void test_endpoints(void **state)
{
    static const char *const cases[][2] = {
        {"localhost:1", "127.0.0.1:1"},
        {"[0::1]:65535", "[::1]:65535"},
        {"unix:/a:b", "unix:/a:b"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct endpoint endpoint;
        struct endpoint back;
        struct sockaddr_storage storage;
        char text[ENDPOINT_TEXT_SIZE];
        assert_ok(endpoint_parse(slice_of(cases[i][0]), &endpoint, &err), &err);
        assert_string_equal(endpoint_format(&endpoint, text), cases[i][1]);
        endpoint_to_sockaddr(&endpoint, &storage);
        bool is_ip = endpoint_from_sockaddr((struct sockaddr *)&storage, &back);
        assert_int_equal(is_ip && endpoint_equal(&back, &endpoint), !endpoint.path[0]);
    }
}

static void test_bad_endpoints_are_named(void **state)
{
    static const char *const bad[] = {
        "",       "3128",  "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536",
        "::1:80", "[::1]", "a.test:80", "unix:",       "unix:relative"};
    struct error err;
    struct endpoint endpoint;
    AUTO_FREE char *too_long = xformat("unix:/%0107d", 0);
    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(endpoint_parse(slice_of(bad[i]), &endpoint, &err));
        assert_quotes(err.message, bad[i]);
    }
    assert_false(endpoint_parse(slice_of(too_long), &endpoint, &err));
    assert_contains(err.message, "too long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_canonical_addresses_parse),
        cmocka_unit_test(test_a_mapped_address_is_its_ipv4_one),
        cmocka_unit_test(test_formatted_addresses_parse_back),
        cmocka_unit_test(test_ranges),
        cmocka_unit_test(test_bad_ranges_say_how_to_mend_them),
        cmocka_unit_test(test_endpoints),
        cmocka_unit_test(test_bad_endpoints_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
