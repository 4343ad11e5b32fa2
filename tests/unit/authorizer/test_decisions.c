/* The cases of tests/data/decisions.jsonl. */
#include "tests/unit/authorizer/asking.h"

#include "common/file.h"
#include "common/json.h"

static void run_check(const struct snapshot *snapshot, const char *name, const json_t *check)
{
    struct asked asked = {
        .target = json_string_at(check, "target"),
        .sandbox = json_string_at(check, "sandbox"),
        .address = json_string_at(check, "address"),
        .method = json_string_at(check, "method"),
        .udp = slice_equal(slice_of(json_string_at(check, "protocol")), SLICE("udp")),
    };
    struct verdict verdict = ask(snapshot, asked);
    json_auto_t *answer =
        verdict.allowed
            ? json_pack("{s:b, s:b}", "allowed", true, "inspected", verdict.inspect)
            : json_pack("{s:b, s:s}", "allowed", false, "deny_kind", deny_kind_name(verdict.kind));
    assert_true(json_object_size(json_object_get(check, "expect")) > 0);
    const char *key;
    json_t *expected;
    json_object_foreach (json_object_get(check, "expect"), key, expected) {
        if (!json_equal(json_object_get(answer, key), expected))
            fail_msg("%s: %s gave %s", name, asked.target, outcome_of(verdict));
    }
}

static void every_check_gets_its_answer(void **state)
{
    (void)state;
    AUTO_BUF struct buf file = {0};
    struct error err;
    struct slice line;
    size_t cases = 0;
    assert_ok(file_read(SOURCE_DIR "/tests/data/decisions.jsonl", MIB, &file, &err), &err);
    for (struct slice rest = slice_trim(buf_slice(&file)); slice_next(&rest, '\n', &line);) {
        json_auto_t *object = json_parse(line, &err);
        assert_ok(object != NULL, &err);
        struct snapshot *snapshot = snapshot_of(json_object_get(object, "rules"), NULL);
        const json_t *checks = json_object_get(object, "checks");
        assert_true(json_array_size(checks) > 0);
        for (size_t i = 0; i < json_array_size(checks); i++)
            run_check(snapshot, json_string_at(object, "name"), json_array_get(checks, i));
        snapshot_unref(snapshot);
        cases++;
    }
    assert_int_equal(cases, 23);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_check_gets_its_answer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
