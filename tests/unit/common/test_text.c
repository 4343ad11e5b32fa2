#include "tests/unit/unit.h"

#include "common/text.h"

static void test_utf8_is_strict(void **state)
{
    static const char *const bad[] = {"",      "\x80",         "\xc0\xaf",     "\xc3",
                                      "\xc3x", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                      "\xff"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(text_utf8_length(slice_of(bad[i])), 0);
    assert_int_equal(text_utf8_length(SLICE("éx")), 2);
    assert_int_equal(text_utf8_length(SLICE("\xf4\x8f\xbf\xbf")), 4);
}

static void test_utf16_is_recognised(void **state)
{
    (void)state;
    assert_true(text_is_utf16(SLICE("\xff\xfek\0")) && text_is_utf16(SLICE("k\0y\0")));
    assert_false(text_is_utf16(SLICE("key1")));
}

static void test_what_could_drive_a_terminal_is_escaped(void **state)
{
    static const char override[] = {'\xe2', '\x80', '\xae', '\0'};
    (void)state;
    assert_string_equal(SHOWN(SLICE("é\x1b[0m\n\0\x7f\xff")), "é\\x1b[0m\\x0a\\x00\\x7f\\xff");
    assert_string_equal(SHOWN(SLICE("\xc2\x9b")), "\\xc2\\x9b");
    assert_string_equal(SHOWN(slice_of(override)), "\\xe2\\x80\\xae");
}

static void test_long_text_is_cut_between_characters(void **state)
{
    char out[12];
    (void)state;
    assert_string_equal(text_escape(SLICE("ééééééééé"), out, sizeof out), "ééé...");
}

static const char *suggest(const char *typed)
{
    struct text_suggestion suggestion = {.typed = typed};
    text_suggest(&suggestion, "sandboxes");
    text_suggest(&suggestion, "sandbox");
    text_suggest(&suggestion, "settings");
    return suggestion.nearest;
}

static void test_only_a_near_word_is_suggested(void **state)
{
    (void)state;
    assert_string_equal(suggest("sandbx"), "sandbox");
    assert_string_equal(suggest("SETTING"), "settings");
    assert_null(suggest("firewall"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_utf8_is_strict),
        cmocka_unit_test(test_utf16_is_recognised),
        cmocka_unit_test(test_what_could_drive_a_terminal_is_escaped),
        cmocka_unit_test(test_long_text_is_cut_between_characters),
        cmocka_unit_test(test_only_a_near_word_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
