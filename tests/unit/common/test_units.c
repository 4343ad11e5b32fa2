#include "tests/unit/common/support.h"

#include "common/clock.h"
#include "common/units.h"

static void test_durations(void **state)
{
    static const struct {
        const char *text;
        int64_t value;
        const char *formatted;
    } cases[] = {
        {"0", 0, "0"},
        {"0s", 0, "0"},
        {"250ms", 250 * MILLISECOND, "250ms"},
        {"5m", 5 * MINUTE, "5m"},
        {"1h30m", 90 * MINUTE, "1h30m"},
        {" 1h 30 m ", 90 * MINUTE, "1h30m"},
        {"48h", 2 * DAY, "2d"},
        {"1.5s", 1500 * MILLISECOND, "1s500ms"},
        {"0.001s", MILLISECOND, "1ms"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value = -1;
        char text[UNITS_TEXT_SIZE];
        assert_ok(duration_parse(slice_of(cases[i].text), &value, &err), &err);
        assert_int_equal(value, cases[i].value);
        assert_string_equal(duration_format(value, text), cases[i].formatted);
    }
}

static void test_bad_durations(void **state)
{
    static const char *const cases[] = {"",
                                        "30",
                                        "-1s",
                                        "s",
                                        "1M",
                                        "1h30",
                                        "1.s",
                                        ".5s",
                                        "1,5s",
                                        "5 minutes",
                                        "1e3s",
                                        "99999999999999999999s",
                                        "106751991d106751991d",
                                        "106751992d"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value;
        assert_false(duration_parse(slice_of(cases[i]), &value, &err));
        assert_quotes(err.message, cases[i]);
    }
}

static void test_sizes(void **state)
{
    static const struct {
        const char *text;
        uint64_t value;
        const char *formatted;
    } cases[] = {
        {"0", 0, "0"},
        {"1000", 1000, "1000"},
        {"64KiB", 65536, "64KiB"},
        {"50 mib", 50 * MIB, "50MiB"},
        {"1.5GiB", 1536 * MIB, "1536MiB"},
        {"10MB", 10000000, "10MB"},
        {"1025B", 1025, "1025"},
        {"2TiB", 2 * MIB * MIB, "2TiB"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value = 1;
        char text[UNITS_TEXT_SIZE];
        assert_ok(size_parse(slice_of(cases[i].text), &value, &err), &err);
        assert_int_equal(value, cases[i].value);
        assert_string_equal(size_format(value, text), cases[i].formatted);
    }
}

static void test_bad_sizes(void **state)
{
    static const char *const cases[] = {"",      "-1",    "KiB",   "64K",
                                        "1.000", "1,000", "1KiB1", "8388608TiB"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value;
        assert_false(size_parse(slice_of(cases[i]), &value, &err));
        assert_quotes(err.message, cases[i]);
    }
}

static void test_formatted_values_parse_back(void **state)
{
    (void)state;
    for (int i = 0; i < 5000; i++) {
        struct error err;
        char text[UNITS_TEXT_SIZE];
        uint64_t value = (seeded_below(UINT64_MAX) << seeded_below(64)) >> (1 + seeded_below(63));
        int64_t duration = -1;
        uint64_t size = UINT64_MAX;
        duration_format((int64_t)value, text);
        assert_ok(duration_parse(slice_of(text), &duration, &err), &err);
        assert_ok(size_parse(slice_of(size_format(value, text)), &size, &err), &err);
        assert_int_equal(duration, value);
        assert_int_equal(size, value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_bad_durations),
        cmocka_unit_test(test_sizes),
        cmocka_unit_test(test_bad_sizes),
        cmocka_unit_test(test_formatted_values_parse_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
