#include "tests/unit/unit.h"

static void test_cuts_stay_inside(void **state)
{
    struct slice before;
    struct slice after;
    (void)state;
    assert_slice_equal(slice_head(SLICE("abc"), 9), "abc");
    assert_slice_equal(slice_skip(SLICE("abc"), 9), "");
    assert_slice_equal(slice_trim(SLICE(" \t a b\r\n")), "a b");
    assert_true(slice_cut(SLICE("a=b=c"), '=', &before, &after));
    assert_slice_equal(before, "a");
    assert_slice_equal(after, "b=c");
    assert_false(slice_cut(SLICE("abc"), '=', &before, &after));
    assert_slice_equal(before, "abc");
    assert_slice_equal(after, "");
}

static void test_lists_keep_empty_items(void **state)
{
    static const char *const expected[] = {"a", "", "b", ""};
    struct slice rest = SLICE("a,,b,");
    struct slice item;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(slice_next(&rest, ',', &item));
        assert_slice_equal(item, expected[i]);
    }
    assert_false(slice_next(&rest, ',', &item));
}

static void test_comparing_and_searching(void **state)
{
    (void)state;
    assert_true(slice_equal((struct slice){0}, SLICE("")));
    assert_false(slice_equal(SLICE("a\0b"), SLICE("a\0c")));
    assert_true(slice_equal_fold(SLICE("Host"), SLICE("hOST")));
    assert_false(slice_equal_fold(SLICE("["), SLICE("{")));
    assert_false(slice_starts_with(SLICE("a"), SLICE("ab")));
    assert_true(slice_ends_with(SLICE("ab"), SLICE("b")));
    assert_int_equal(slice_find(SLICE("a\0bc"), SLICE("bc")), 2);
    assert_int_equal(slice_find((struct slice){0}, SLICE("a")), SIZE_MAX);
    assert_int_equal(ascii_hex_value('F'), 15);
    assert_int_equal(ascii_hex_value('g'), -1);
}

static void test_numbers_are_digits_within_a_bound(void **state)
{
    static const char *const bad[] = {"", "+1", "-1", " 1", "1 ", "0x1", "18446744073709551616"};
    uint64_t value = 0;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(slice_to_uint(slice_of(bad[i]), UINT64_MAX, &value));
    assert_false(slice_to_uint(SLICE("256"), 255, &value));
    assert_true(slice_to_uint(SLICE("18446744073709551615"), UINT64_MAX, &value));
    assert_int_equal(value, UINT64_MAX);
}

static void test_a_string_is_whole_or_refused(void **state)
{
    char out[4];
    (void)state;
    assert_false(slice_to_string(SLICE("abcd"), out, sizeof out));
    assert_false(slice_to_string(SLICE("a\0b"), out, sizeof out));
    assert_true(slice_to_string(SLICE("abc"), out, sizeof out));
    assert_string_equal(out, "abc");
}

static void test_classes_of_bytes(void **state)
{
    (void)state;
    assert_true(slice_is_made_of(SLICE("aZ09-"), "-"));
    assert_true(slice_is_made_of((struct slice){0}, ""));
    assert_false(slice_is_made_of(SLICE("a_"), "-"));
    assert_false(slice_is_made_of(SLICE("a\0"), "-"));
    assert_false(slice_is_made_of(SLICE("\xe1"), "-"));
    assert_true(slice_has_control(SLICE("a\t")));
    assert_true(slice_has_control(SLICE("\x7f")));
    assert_false(slice_has_control(SLICE("a \xc3\xa9")));
}

static void test_brackets_come_off_only_in_pairs(void **state)
{
    struct slice pair = SLICE("[::1]");
    struct slice lone = SLICE("[");
    (void)state;
    assert_true(slice_unbracket(&pair));
    assert_true(slice_equal(pair, SLICE("::1")));
    assert_false(slice_unbracket(&lone));
    assert_int_equal(lone.len, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cuts_stay_inside),
        cmocka_unit_test(test_lists_keep_empty_items),
        cmocka_unit_test(test_comparing_and_searching),
        cmocka_unit_test(test_numbers_are_digits_within_a_bound),
        cmocka_unit_test(test_a_string_is_whole_or_refused),
        cmocka_unit_test(test_classes_of_bytes),
        cmocka_unit_test(test_brackets_come_off_only_in_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
