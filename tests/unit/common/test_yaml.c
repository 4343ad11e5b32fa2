#include "tests/unit/common/support.h"

#include "common/yaml.h"

static void assert_reads_as(struct slice text, const char *expected)
{
    struct error err;
    AUTO_YAML struct yaml_document document = {0};
    AUTO_BUF struct buf json = {0};
    assert_ok(yaml_read(text, "f.yaml", MIB, &document, &err), &err);
    json_append(&json, document.root);
    assert_string_equal(buf_string(&json), expected);
}

static void assert_refused(struct slice text, const char *place, const char *cause)
{
    struct error err;
    struct yaml_document document;
    assert_false(yaml_read(text, "f.yaml", MIB, &document, &err));
    assert_null(document.root);
    assert_int_equal(err.code, ERROR_INVALID);
    assert_contains(err.message, cause);
    assert_contains(err.message, place);
}

static void test_only_exact_spellings_are_typed(void **state)
{
    (void)state;
    assert_reads_as(SLICE("[1, -2, 0, true, False, ~, null, '1', \"true\", !!str 3]"),
                    "[1,-2,0,true,false,null,null,\"1\",\"true\",\"3\"]");
    assert_reads_as(SLICE("[no, off, 1.10, 0755, 0x1f, -0, 99999999999999999999]"),
                    "[\"no\",\"off\",\"1.10\",\"0755\",\"0x1f\",\"-0\",\"99999999999999999999\"]");
    assert_reads_as(SLICE("1: a\ntrue:\n"), "{\"1\":\"a\",\"true\":null}");
}

static void test_an_empty_document_is_null(void **state)
{
    (void)state;
    assert_reads_as((struct slice){0}, "null");
    assert_reads_as(SLICE("# nothing\n"), "null");
    assert_reads_as(SLICE("---\n"), "null");
}

static void test_every_way_of_saving_reads_alike(void **state)
{
    static const struct slice texts[] = {
        SLICE_INIT("a: é"),
        SLICE_INIT("\xef\xbb\xbf"
                   "a: é\r\n"),
        SLICE_INIT("# note\ra: é\r"),
        SLICE_INIT("---\na:\té\t# note\n...\n"),
        SLICE_INIT("---\n---\na: é\n---\n"),
        SLICE_INIT("{\n\t\"a\":\"\\u00e9\"\n}\n"),
        SLICE_INIT("\xff\xfe"
                   "a\0:\0 \0\xe9\0"),
        SLICE_INIT("\xfe\xff\0a\0:\0 \0\xe9"),
        SLICE_INIT("a\0:\0 \0\xe9\0"),
        SLICE_INIT("\xff\xfe\0\0a\0\0\0:\0\0\0 \0\0\0\xe9\0\0\0"),
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_reads_as(texts[i], "{\"a\":\"é\"}");
}

static void test_json_surrogate_pairs(void **state)
{
    (void)state;
    assert_reads_as(SLICE("[\"\\ud83d\\ude00\", \"\\\\ud83d\", \"\\/\"]"),
                    "[\"\xf0\x9f\x98\x80\",\"\\\\ud83d\",\"/\"]");
    assert_reads_as(SLICE("'\\ud83d\\ude00'"), "\"\\\\ud83d\\\\ude00\"");
}

static void test_faults_name_their_line_and_cause(void **state)
{
    static const struct {
        struct slice text;
        const char *place, *cause;
    } cases[] = {
        {SLICE_INIT("a: 1\nb: 2\n'b': 3\n"), "f.yaml:3:", "'b' is repeated from line 2"},
        {SLICE_INIT("a: 1\nb: \"x\\0y\"\n"), "f.yaml:2:", "NUL"},
        {SLICE_INIT("a: 1\r\nb: x\0y\n"), "f.yaml:2:", "NUL"},
        {SLICE_INIT("\"a\\0\": 1\n"), "f.yaml:1:", "NUL"},
        {SLICE_INIT("a: 1\nb: \x1b\n"), "f.yaml:2:", "U+001B"},
        {SLICE_INIT("a: 1\n# caf\xe9 au lait\n"), "f.yaml:2:", "save the file as UTF-8"},
        {SLICE_INIT("\xff\xfe"
                    "a\0\n\0\0\xd8"),
         "f.yaml:2:", "not valid UTF-16LE"},
        {SLICE_INIT("é:\n\tb: 1\n"), "f.yaml:2:", "indent with spaces"},
        {SLICE_INIT("a:\n  b: 1\n\tc: 1\n"), "f.yaml:3:", "indent with spaces"},
        {SLICE_INIT("a:\n  b: 1\n c: 1\n"), "f.yaml:3:", "indentation"},
        {SLICE_INIT("a: 1\nb\nc: 2\n"), "f.yaml:2:", "colon"},
        {SLICE_INIT("a: \"open\nb: 2\n"), "f.yaml:1:", "close the quotes"},
        {SLICE_INIT("a: \"C:\\dir\"\n"), "f.yaml:1:", "backslash"},
        {SLICE_INIT("a: [1, 2}\n"), "f.yaml:1:", "brackets"},
        {SLICE_INIT("a:\n  - *.example.com\n"), "f.yaml:2:", "starts with * in quotes"},
        {SLICE_INIT("a: [::1]:3128\n"), "f.yaml:1:", "in quotes"},
        {SLICE_INIT("a: &x [*x]\n"), "f.yaml:1:", "no finished anchor"},
        {SLICE_INIT("a: &x {b: 1}\nc:\n  <<: *x\n"), "f.yaml:3:", "merge keys"},
        {SLICE_INIT("a: !include b\n"), "f.yaml:1:", "'!include'"},
        {SLICE_INIT("a: !!set {b}\n"), "f.yaml:1:", "tag"},
        {SLICE_INIT("```yaml\na: 1\n```\n"), "f.yaml:1:", "Markdown fence"},
        {SLICE_INIT("// note\n{\"a\":1}"), "f.yaml:1:", "use #"},
        {SLICE_INIT("{\n  // note\n  \"a\": 1\n}"), "f.yaml:2:", "use #"},
        {SLICE_INIT("a: 1\nb:\u00a02\nc: 3\n"), "f.yaml:2:", "no-break space"},
        {SLICE_INIT("a:\n\u00a0\u00a0b: 2\n"), "f.yaml:2:", "no-break space"},
        {SLICE_INIT("[a]: 1\n"), "f.yaml:1:", "plain text"},
        {SLICE_INIT("a: 1\n---\nb: 2\n"), "f.yaml:3:", "second document"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i].text, cases[i].place, cases[i].cause);
}

static void append_nested(struct buf *text, size_t depth, const char *core)
{
    for (size_t i = 0; i < depth; i++)
        buf_append_byte(text, '[');
    buf_append_string(text, core);
    for (size_t i = 0; i < depth; i++)
        buf_append_byte(text, ']');
}

static void test_depth_is_bounded_through_aliases_too(void **state)
{
    AUTO_BUF struct buf text = {0};
    (void)state;
    append_nested(&text, YAML_MAX_DEPTH, "1");
    const char *deepest = buf_string(&text);
    assert_reads_as(slice_of(deepest), deepest);
    buf_free(&text);
    append_nested(&text, YAML_MAX_DEPTH + 1, "1");
    assert_refused(buf_slice(&text), "f.yaml:1:", "more than 32 deep");
    buf_free(&text);
    buf_append_string(&text, "- &x ");
    append_nested(&text, 16, "1");
    buf_append_string(&text, "\n- ");
    append_nested(&text, 16, "*x");
    assert_refused(buf_slice(&text), "f.yaml:2:", "more than 32 deep");
}

static void test_aliases_are_bounded_by_their_expansion(void **state)
{
    AUTO_BUF struct buf text = {0};
    (void)state;
    assert_reads_as(SLICE("a: &x [1]\nb: *x\n"), "{\"a\":[1],\"b\":[1]}");
    buf_append_string(&text, "- &a0 []\n");
    for (int i = 0; i < 25; i++)
        buf_printf(&text, "- &a%d [*a%d, *a%d, *a%d]\n", i + 1, i, i, i);
    assert_refused(buf_slice(&text), "f.yaml:", "past the limit of 1MiB");
}

static void test_tag_directives_are_bounded(void **state)
{
    AUTO_BUF struct buf text = {0};
    (void)state;
    for (int i = 0; i < 100; i++)
        buf_printf(&text, "%%TAG !t%d! x\n", i);
    assert_refused(buf_slice(&text), "f.yaml:65:", "%TAG");
}

static void test_lines_of_keys_and_items(void **state)
{
    struct error err;
    AUTO_YAML struct yaml_document document = {0};
    (void)state;
    assert_ok(yaml_read(SLICE("# note\r\na:\r\n  - x\r\n\r\n  - b: 1\r\n    c: []\r\nd: 2\r\n"),
                        "f", MIB, &document, &err),
              &err);
    const json_t *list = json_object_get(document.root, "a");
    assert_int_equal(yaml_key_line(&document, document.root, "a"), 2);
    assert_int_equal(yaml_key_line(&document, document.root, "d"), 7);
    assert_int_equal(yaml_item_line(&document, list, 0), 3);
    assert_int_equal(yaml_item_line(&document, list, 1), 5);
    assert_int_equal(yaml_key_line(&document, json_array_get(list, 1), "c"), 6);
    assert_int_equal(yaml_item_line(&document, list, 2), 0);
    assert_int_equal(yaml_key_line(&document, document.root, "z"), 0);
}

static void test_size_is_bounded(void **state)
{
    struct error err;
    AUTO_YAML struct yaml_document document = {0};
    (void)state;
    assert_false(yaml_read(SLICE("a: 1\n"), "f.yaml", 4, &document, &err));
    assert_contains(err.message, "f.yaml is larger");
    assert_ok(yaml_read(SLICE("a: 1\n"), "f.yaml", 5, &document, &err), &err);
    assert_int_equal(json_integer_value(json_object_get(document.root, "a")), 1);
}

static void test_damaged_text_is_read_or_refused_by_name(void **state)
{
    static const char damage[] = "\0\t\n\r []{}:,-&*!|>'\"#%?\\\xff";
    (void)state;
    for (int i = 0; i < 5000; i++) {
        char text[] = "a: &x [1, {b: 'c'}]\nd:\n  - *x\n  - \"é\\n\"\ne: |\n  f\n";
        for (uint64_t left = 1 + seeded_below(3); left; left--)
            text[seeded_below(sizeof text - 1)] = damage[seeded_below(sizeof damage - 1)];
        struct error err;
        AUTO_YAML struct yaml_document document = {0};
        if (yaml_read((struct slice){text, sizeof text - 1}, "f.yaml", MIB, &document, &err))
            assert_non_null(document.root);
        else
            assert_contains(err.message, "f.yaml:");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_exact_spellings_are_typed),
        cmocka_unit_test(test_an_empty_document_is_null),
        cmocka_unit_test(test_every_way_of_saving_reads_alike),
        cmocka_unit_test(test_json_surrogate_pairs),
        cmocka_unit_test(test_faults_name_their_line_and_cause),
        cmocka_unit_test(test_depth_is_bounded_through_aliases_too),
        cmocka_unit_test(test_aliases_are_bounded_by_their_expansion),
        cmocka_unit_test(test_tag_directives_are_bounded),
        cmocka_unit_test(test_lines_of_keys_and_items),
        cmocka_unit_test(test_size_is_bounded),
        cmocka_unit_test(test_damaged_text_is_read_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
