#include "tests/unit/common/support.h"

#include "common/config_edit.h"
#include "common/settings.h"

struct edit {
    const char *before, *key, *value; /* a NULL value unsets */
    const char *after;                /* or a part of the error */
};

static bool apply(const struct edit *edit, struct buf *out, struct error *err)
{
    struct slice text = slice_of(edit->before);
    return edit->value ? config_edit_set(text, "c.yaml", edit->key, edit->value, out, err)
                       : config_edit_unset(text, "c.yaml", edit->key, out, err);
}

static void assert_edits(const struct edit *edits, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct error err;
        AUTO_BUF struct buf out = {0};
        if (!apply(&edits[i], &out, &err))
            fail_msg("editing \"%s\": %s", edits[i].before, err.message);
        assert_string_equal(buf_string(&out), edits[i].after);
    }
}

static void test_replacing(void **state)
{
    static const struct edit edits[] = {
        {"# é\nworkers:   1  # few\n", "workers", "2", "# é\nworkers:   2  # few\n"},
        {"workers: # few\n", "workers", "auto", "workers: auto # few\n"},
        {"\xef\xbb\xbfworkers: '1'", "workers", "2", "\xef\xbb\xbfworkers: 2"},
        {"ca: {}\nca.backdate: 1d\n", "ca.backdate", "48h", "ca: {}\nca.backdate: 48h\n"},
        {"listen.anonymous: true\n", "listen.anonymous", "off", "listen.anonymous: false\n"},
        {"upstream.ca_file: >\n  /a\n\nworkers: 1\n", "upstream.ca_file", "/b #c: \"d\"",
         "upstream.ca_file: \"/b #c: \\\"d\\\"\"\n\nworkers: 1\n"},
        {"listen.proxy: off\n", "listen.proxy", "[::1]:1,localhost:2",
         "listen.proxy: [\"[::1]:1\", \"localhost:2\"]\n"},
        {"dns.servers: [\n  1.1.1.1, # a\n  2.2.2.2  # b\n]\n", "dns.servers", "3.3.3.3",
         "dns.servers: [3.3.3.3] # a\n  # b\n"},
        {"dns.servers:\n- 1.1.1.1 # a\n- 2.2.2.2 # b\n", "dns.servers", "2.2.2.2,3.3.3.3",
         "dns.servers:\n# a\n- 2.2.2.2 # b\n- 3.3.3.3\n"},
        {"dns.servers: # a\n  - 1.1.1.1\nworkers: 1\n", "dns.servers", "",
         "dns.servers: system # a\nworkers: 1\n"},
        {"{\"ca\": {\"backdate\": \"1d\"}}", "ca.backdate", "2d",
         "{\"ca\": {\"backdate\": \"2d\"}}"},
    };
    (void)state;
    assert_edits(edits, COUNT_OF(edits));
}

static void test_adding(void **state)
{
    static const struct edit edits[] = {
        {"", "ca.backdate", "1d", "ca:\n  backdate: 1d\n"},
        {"# mine", "workers", "2", "# mine\nworkers: 2\n"},
        {"---\n# mine\n...\n", "workers", "2", "---\n# mine\nworkers: 2\n...\n"},
        {"ca:\r\n    backdate: 1d\r\n", "timeouts.idle", "1s",
         "ca:\r\n    backdate: 1d\r\ntimeouts:\r\n    idle: 1s\r\n"},
        {"ca:\n   backdate: 1d # a\n\n# b\nworkers: 1\n", "ca.leaf_backdate", "0",
         "ca:\n   backdate: 1d # a\n   leaf_backdate: 0\n\n# b\nworkers: 1\n"},
        {"ca: # a\n#  backdate: 1d\n", "ca.backdate", "2d",
         "ca: # a\n  backdate: 2d\n#  backdate: 1d\n"},
        {"ca: {}\n", "ca.backdate", "2d", "ca: {\"backdate\": \"2d\"}\n"},
        {"{\"ca\": null}", "ca.backdate", "2d", "{\"ca\": {\"backdate\": \"2d\"}}"},
        {"{\n  \"workers\": 1\n}\n", "ca.backdate", "2d",
         "{\n  \"workers\": 1,\n  \"ca\": {\"backdate\": \"2d\"}\n}\n"},
    };
    (void)state;
    assert_edits(edits, COUNT_OF(edits));
}

static void test_removing(void **state)
{
    static const struct edit edits[] = {
        {"# a\nworkers: 1 # b\n# c\n", "workers", NULL, "# a\n# b\n# c\n"},
        {"ca:\n  backdate: 1d\nworkers: 1\n", "ca.backdate", NULL, "workers: 1\n"},
        {"ca:\n  backdate: 1d\n  leaf_backdate: 0", "ca.leaf_backdate", NULL,
         "ca:\n  backdate: 1d\n"},
        {"dns:\n  servers:\n  - '#' # a\n", "dns.servers", NULL, "  # a\n"},
        {"workers: 1\n", "ca.backdate", NULL, "workers: 1\n"},
        {"wrokers: 1\n", "wrokers", NULL, ""},
        {"{\"workers\": 1, \"ca\": {\"backdate\": 0}}", "workers", NULL,
         "{\"ca\": {\"backdate\": 0}}"},
        {"{\"workers\": 1, \"ca\": {\"backdate\": 0}}", "ca.backdate", NULL, "{\"workers\": 1}"},
        {"{workers: 1,}", "workers", NULL, "{}"},
    };
    (void)state;
    assert_edits(edits, COUNT_OF(edits));
}

static void test_refusals_write_nothing(void **state)
{
    static const struct edit edits[] = {
        {"", "wrokers", "1", "did you mean 'workers'"},
        {"", "wrokers", NULL, "did you mean 'workers'"},
        {"ca:\n  backdate: 0\n", "ca", NULL, "is a group"},
        {"", "workers", "1\nlisten.proxy: off", "not a whole number"},
        {"", "upstream.ca_file", "roots.pem", "give the absolute one"},
        {"", "org.source", "policy.json", "give the absolute one"},
        {"workers: [\n", "workers", "1", "c.yaml:2: invalid YAML"},
        {"timeouts:\n  head: &t 1s\n  idle: *t\n", "timeouts.head", "2s", "edit the file by hand"},
        {"ca: {backdate: 0}\nca.backdate: 0\n", "ca.backdate", NULL, "edit the file by hand"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        struct error err;
        AUTO_BUF struct buf out = {0};
        assert_false(apply(&edits[i], &out, &err));
        assert_contains(err.message, edits[i].after);
        assert_int_equal(buf_len(&out), 0);
    }
}

static void test_utf16_is_saved_as_utf8(void **state)
{
    struct error err;
    AUTO_BUF struct buf out = {0};
    (void)state;
    assert_ok(config_edit_set(SLICE("\xff\xfe#\0\xe9\0"), "c.yaml", "workers", "2", &out, &err),
              &err);
    assert_string_equal(buf_string(&out), "#é\nworkers: 2\n");
}

static void edit_at_random(struct buf *text)
{
    static const struct edit choices[] = {
        {.key = "workers", .value = "3"},
        {.key = "listen.proxy", .value = "off"},
        {.key = "listen.proxy", .value = "[::1]:1,127.0.0.1:2"},
        {.key = "listen.anonymous", .value = "false"},
        {.key = "dns.servers", .value = "[::1]:53,192.0.2.1:53"},
        {.key = "dns.servers", .value = "system"},
        {.key = "timeouts.idle", .value = "5ms"},
        {.key = "timeouts.head", .value = "1h30m"},
        {.key = "upstream.ca_file", .value = "/é #x"},
    };
    struct error err;
    struct buf out = {0};
    struct edit edit = choices[seeded_below(COUNT_OF(choices))];
    edit.before = buf_string(text);
    edit.value = seeded_below(3) ? edit.value : NULL;
    if (!apply(&edit, &out, &err))
        fail_msg("editing \"%s\": %s", edit.before, err.message);
    buf_free(text);
    *text = out;

    struct slice edited = buf_slice(text);
    const struct settings *settings =
        settings_load(&(struct settings_sources){"c.yaml", .file_text = &edited}, &err);
    assert_ok(settings, &err);
    json_t *shown = settings_get(settings, edit.key, &err);
    assert_slice_equal(json_slice(json_object_get(shown, edit.value ? "text" : "source")),
                       edit.value ? edit.value : "default");
    json_decref(shown);
    settings_release(settings);
}

static void test_any_series_of_edits_takes_effect_and_keeps_comments(void **state)
{
    static const char *const starts[] = {
        "# one\ndns: # two\n  servers:\n  - 192.0.2.1:53 # three\n  - '::2'\ntimeouts:\n",
        "--- # one\r\n  listen: {proxy: off, # two\r\n    anonymous: no}\r\n  workers: 1 # three",
        "{ # one\n  workers: 1, # two\n  dns: {servers: [\n  '::2' # three\n  ]},\n}\n",
        "timeouts.idle: 1s # one\nlisten: ~ # two\n# three\n...\n",
    };
    (void)state;
    for (size_t round = 0; round < 200; round++) {
        AUTO_BUF struct buf text = {0};
        buf_append_string(&text, starts[round % COUNT_OF(starts)]);
        for (int step = 0; step < 12; step++)
            edit_at_random(&text);
        assert_contains(buf_string(&text), "# one");
        assert_contains(buf_string(&text), "# two");
        assert_contains(buf_string(&text), "# three");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replacing),
        cmocka_unit_test(test_adding),
        cmocka_unit_test(test_removing),
        cmocka_unit_test(test_refusals_write_nothing),
        cmocka_unit_test(test_utf16_is_saved_as_utf8),
        cmocka_unit_test(test_any_series_of_edits_takes_effect_and_keeps_comments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
