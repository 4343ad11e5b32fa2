#include <jansson.h>

#include "audit/filter.h"
#include "audit/scanner.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#define START "{\"timestamp\":\"1970-01-01T00:00:02.000003Z\",\"action_type\":\"http_request\""

static const char sample[] =
    START ",\"decision\":\"AUDIT_DECISION_DENY\",\"enforcement_mode\":\"audit\",\"count\":12,"
          "\"other_credentials\":[{\"name\":\"b\",\"injected\":false,\"reason\":\"why\"}],"
          "\"credential\":{\"name\":\"a\",\"injected\":true},\"deny_reason\":[\"one\",\"two\"],"
          "\"later\":[-1.5e+3,0,{\"sandbox\":\"no\",\"x\":[[],{}]},null,true],\"rule\":null,"
          "\"sandbox\":\"w\\u00e9b \xc3\xa9\",\"destination\":{\"address\":\"10.0.0.1\",\"asn\":1},"
          "\"http_request\":{\"method\":\"HTTP_METHOD_GET\",\"path\":\"/\\ud83d\\ude00\\n\\\"\"}}";

static void test_reads_the_members(void **state)
{
    (void)state;
    AUTO_BUF struct buf scratch = {0};
    struct audit_entry entry;
    struct error err;
    assert_ok(audit_entry_parse(slice_of(sample), &scratch, &entry, &err), &err);
    assert_int_equal(entry.time, 2 * SECOND + 3);
    assert_int_equal(entry.type, ENTRY_REQUEST);
    assert_int_equal(entry.decision, ENTRY_DENY);
    assert_true(entry.observed);
    assert_int_equal(entry.count, 12);
    assert_int_equal(entry.credential_count, 2);
    assert_slice_equal(entry.credentials[0].name, "a");
    assert_slice_equal(entry.credentials[1].reason, "why");
    assert_slice_equal(entry.deny_reason, "one");
    assert_slice_equal(entry.rule, "");
    assert_slice_equal(entry.sandbox, "w\xc3\xa9"
                                      "b \xc3\xa9");
    assert_slice_equal(entry.address, "10.0.0.1");
    assert_slice_equal(entry.method, "GET");
    assert_slice_equal(entry.path, "/\xf0\x9f\x98\x80\n\"");
}

static void test_says_why_a_line_is_no_record(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[1]", "not a JSON object"},
        {"{}", "no action_type"},
        {"{\"action_type\":\"seal\",\"timestamp\":\"today\"}", "timestamp"},
        {START, "cut short"},
        {START "}}", "not valid JSON"},
        {START ",\"http_request\":{\"status\":-1}}", "its status has the wrong kind"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUF struct buf scratch = {0};
        struct audit_entry entry;
        struct error err;
        assert_false(audit_entry_parse(slice_of(cases[i][0]), &scratch, &entry, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static bool scans(struct slice text)
{
    AUTO_FREE char *spare = xcalloc(1, text.len);
    struct scanner scanner = {text.ptr, text.ptr + text.len, spare};
    return scanner_skip(&scanner) && scanner_is_done(&scanner);
}

static void test_depth_is_bounded(void **state)
{
    (void)state;
    char text[2 * (SCANNER_DEPTH_LIMIT + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_false(scans((struct slice){text, sizeof text}));
    assert_true(scans((struct slice){text + 1, sizeof text - 2}));
}

static size_t mutate(char *line, size_t length)
{
    static const char bytes[] = "{}[]\",:\\ \t\r0189-+.eEudDnt\x01\x7f\x80\xc3\xed\xff";
    size_t at = (size_t)random() % length;
    char byte = bytes[(size_t)random() % (sizeof bytes - 1)];
    switch (random() % 3) {
    case 0:
        memmove(line + at, line + at + 1, --length - at);
        return length;
    case 1:
        memmove(line + at + 1, line + at, length++ - at);
        break;
    default:
        break;
    }
    line[at] = byte;
    return length;
}

static void assert_same_text(struct slice ours, const json_t *theirs)
{
    assert_true(
        slice_equal(ours, (struct slice){json_string_value(theirs), json_string_length(theirs)}));
}

/* Returns whether it was a record. */
static bool compare_with_jansson(struct slice line)
{
    AUTO_BUF struct buf scratch = {0};
    struct audit_entry entry;
    struct error err;
    json_error_t fault;
    json_auto_t *tree = json_loadb(line.ptr, line.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!tree && json_error_code(&fault) == json_error_numeric_overflow)
        return false; /* a limit of jansson's, not of JSON */
    if (scans(line) != (tree != NULL))
        fail_msg("jansson disagrees about %.*s", SLICE_ARG(line));
    if (!audit_entry_parse(line, &scratch, &entry, &err)) {
        assert_true(!tree || !(strstr(err.message, "valid JSON") || strstr(err.message, "cut")));
        return false;
    }
    assert_non_null(tree);
    assert_same_text(entry.sandbox, json_object_get(tree, "sandbox"));
    assert_same_text(entry.path, json_object_get(json_object_get(tree, "http_request"), "path"));
    return true;
}

static void test_agrees_with_jansson_on_mutated_lines(void **state)
{
    (void)state;
    const size_t rounds = 8000;
    size_t records = 0;
    srandom(7);
    for (size_t round = 0; round < rounds; round++) {
        char line[sizeof sample + 3];
        size_t length = sizeof sample - 1;
        memcpy(line, sample, length);
        for (size_t changes = 0; changes <= round % 3; changes++)
            length = mutate(line, length);
        length = round % 16 ? length : 1 + (size_t)random() % length;
        AUTO_FREE char *exact = memcpy(xcalloc(1, length), line, length); /* to catch overreads */
        records += compare_with_jansson((struct slice){exact, length});
    }
    assert_in_range(records, rounds / 10, rounds - rounds / 10);
}

static void test_reads_times_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t start, end;
    } cases[] = {
        {"1970-01-03", 2 * DAY, 3 * DAY},
        {"1970-01-03 01:02", 2 * DAY + 62 * MINUTE},
        {"1970-01-03T00:00:01.5", 2 * DAY + 1500 * MILLISECOND},
        {"1970-01-03T00:00Z", 2 * DAY},
        {"1970-01-03 00:00:00 -02:00", 2 * DAY + 2 * HOUR},
        {"2h", 9 * DAY - 2 * HOUR},
        {"30d", 1},
        {"1970-02-30"},
        {"03/01/1970"},
        {"1970-01"},
        {"12"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice text = slice_of(cases[i].text);
        struct error err;
        int64_t start = 0, end = 0;
        bool ok = audit_filter_parse_time(text, 9 * DAY, false, &start, &err) &&
                  audit_filter_parse_time(text, 9 * DAY, true, &end, &err);
        assert_int_equal(ok ? start : 0, cases[i].start);
        assert_int_equal(end, cases[i].end ? cases[i].end : cases[i].start);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_the_members),
        cmocka_unit_test(test_says_why_a_line_is_no_record),
        cmocka_unit_test(test_depth_is_bounded),
        cmocka_unit_test(test_agrees_with_jansson_on_mutated_lines),
        cmocka_unit_test(test_reads_times_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
