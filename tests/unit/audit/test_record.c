#include "audit/record.h"
#include "common/clock.h"
#include "tests/unit/audit/trail.h"
#include "tests/unit/quoted_json.h"

static const struct verdict allowed = {.allowed = true};

static struct audit_batch open_batch(const char *home)
{
    return (struct audit_batch){trail_open(home, AUDIT_MODE_DAEMON, (struct audit_limits){0})};
}

static json_t *close_batch(const char *home, struct audit_batch *batch)
{
    assert_true(audit_batch_flush(batch));
    audit_batch_free(batch);
    audit_writer_close(batch->writer);
    return trail_read(home, "*.jsonl");
}

/* `expected` is an object, written with single quotes, whose members the record must have. */
static void assert_has(json_t *record, const char *expected)
{
    json_auto_t *members = quoted_json(expected);
    const char *key;
    json_t *value;
    json_object_foreach (members, key, value) {
        json_t *actual = json_object_get(record, key);
        if (!json_equal(actual ? actual : json_null(), value))
            fail_msg("%s is wrong in %s", key, json_dumps(record, 0));
    }
}

static json_t *payload_member(json_t *records, size_t index, const char *key)
{
    return json_object_get(json_object_get(json_array_get(records, index), "http_request"), key);
}

static void connection_has_every_field(void **state)
{
    struct audit_batch batch = open_batch(*state);
    struct address source = address_from_ipv4((uint8_t[]){10, 0, 0, 2});
    struct address address = address_from_ipv4((uint8_t[]){192, 0, 2, 1});
    struct audit_subject subject = {
        1800000000 * SECOND + 42, "web",    "u1", &source, "c1", "forward", 7,
        SLICE("a.test:443"),      &address,
    };
    audit_record_connection(&batch, &subject, &allowed);
    audit_record_connection(&batch, &(struct audit_subject){.resource = SLICE("u:pw@a\xff:1/?k=v")},
                            &(struct verdict){.kind = DENY_MALFORMED, .detail = "bad"});
    json_auto_t *records = close_batch(*state, &batch);
    json_t *first = json_array_get(records, 0);
    assert_has(first, "{'timestamp':'2027-01-15T08:00:00.000042Z', 'schema_version':'1.0.0',"
                      "'category':'AUDIT_CATEGORY_EVALUATION', 'decision':'AUDIT_DECISION_ALLOW',"
                      "'action_type':'network_egress', 'network_egress':{'protocol':'tcp'},"
                      "'resource_id':'a.test:443', 'enforcement_mode':'enforce', 'os':'linux',"
                      "'client_name':'postern', 'sandbox':'web', 'sandbox_uid':'u1',"
                      "'source':'10.0.0.2', 'connection_id':'c1', 'proxy_type':'forward',"
                      "'policy_revision':7, 'destination':{'address':'192.0.2.1'},"
                      "'deny_reason':null, 'deny_kind':null}");
    assert_has(json_array_get(records, 1),
               "{'decision':'AUDIT_DECISION_DENY', 'deny_kind':'malformed', 'deny_reason':['bad'],"
               "'resource_id':'@a\\ufffd:1/', 'sandbox':null, 'source':null, 'destination':null}");
    const char *varying[] = {"audit_event_id", "audit_session_id", "username", "hostname",
                             "app_version"};
    for (size_t i = 0; i < COUNT_OF(varying); i++) {
        json_t *value = json_object_get(first, varying[i]);
        assert_true(json_string_length(value) > 0);
        assert_int_equal(json_equal(value, json_object_get(json_array_get(records, 1), varying[i])),
                         i > 0);
    }
}

static void request_names_its_credentials(void **state)
{
    struct audit_batch batch = open_batch(*state);
    struct injection third = {"C", false, "why"};
    struct injection second = {"B", true, NULL, &third};
    struct injection first = {"A", true, NULL, &second};
    struct audit_request request = {SLICE("GET"), SLICE("a.test"), 443, SLICE("/x?k=v"), &first};
    audit_record_request(&batch, &(struct audit_subject){0}, &allowed, &request);
    audit_record_request(&batch, &(struct audit_subject){0}, &allowed, &(struct audit_request){0});
    request.injection = &(struct injection){0};
    audit_record_request(&batch, &(struct audit_subject){0}, &allowed, &request);
    json_auto_t *records = close_batch(*state, &batch);
    assert_has(json_array_get(records, 0),
               "{'action_type':'http_request', 'credential':{'name':'A', 'injected':true},"
               "'other_credentials':[{'name':'B', 'injected':true},"
               "{'name':'C', 'injected':false, 'reason':'why'}],"
               "'http_request':{'method':'HTTP_METHOD_GET', 'host':'a.test', 'port':'443',"
               "'path':'/x'}}");
    assert_has(json_array_get(records, 1), "{'credential':null, 'other_credentials':null}");
    assert_has(json_array_get(records, 2), "{'credential':null, 'other_credentials':null}");
}

static void record_target(struct audit_batch *batch, struct slice target)
{
    audit_record_request(batch, &(struct audit_subject){0}, &allowed,
                         &(struct audit_request){.target = target});
}

static void only_the_path_of_a_target_is_kept(void **state)
{
    const char *cases[][2] = {
        {"/a%2fb?token=1", "/a%2fb"},
        {"/a#token", "/a"},
        {"/go/http://b/c", "/go/http://b/c"},
        {"http://u:pw@a.test/p?q", "/p"},
        {"http://a.test?q=/secret", "/"},
        {"*", "*"},
        {"u:pw@a.test:443", ""},
        {"/\"\\\n\x7f\xc3\xa9\xf0\x9f\x94\x91", "/\"\\\n\x7f\xc3\xa9\xf0\x9f\x94\x91"},
    };
    struct audit_batch batch = open_batch(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        record_target(&batch, slice_of(cases[i][0]));
    json_auto_t *records = close_batch(*state, &batch);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_slice_equal(json_slice(payload_member(records, i, "path")), cases[i][1]);
}

static void long_path_is_cut_between_characters_and_marked(void **state)
{
    char path[3000];
    memset(path, '/', sizeof path);
    struct audit_batch batch = open_batch(*state);
    record_target(&batch, (struct slice){path, 2048});
    record_target(&batch, (struct slice){path, 2049});
    path[2047] = '\xc3';
    path[2048] = '\xa9';
    record_target(&batch, (struct slice){path, sizeof path});
    json_auto_t *records = close_batch(*state, &batch);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(json_string_length(payload_member(records, i, "path")),
                         i < 2 ? 2048 : 2047);
        assert_int_equal(json_is_true(payload_member(records, i, "path_truncated")), i > 0);
    }
}

static void any_bytes_give_a_bounded_line_of_ascii_json(void **state)
{
    static char noise[20000];
    struct audit_batch batch = open_batch(*state);
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        struct slice text = {noise, (size_t)rand_r(&seed) % (round % 10 ? 100 : sizeof noise)};
        for (size_t i = 0; i < text.len; i++)
            noise[i] = (char)(rand_r(&seed) | (round % 20 ? 0 : 0x80));
        noise[0] = '/';
        audit_record_request(&batch, &(struct audit_subject){.resource = text},
                             &(struct verdict){.detail = noise},
                             &(struct audit_request){text, text, 1, text});
        struct slice line = buf_slice(&batch.lines);
        assert_in_range(line.len, 1, 24 * KIB);
        for (size_t i = 0; i < line.len - 1; i++)
            assert_in_range(line.ptr[i], ' ', '~');
        assert_true(audit_batch_flush(&batch));
    }
    json_auto_t *records = close_batch(*state, &batch);
    assert_int_equal(json_array_size(records), 300);
}

static void batch_that_overflowed_writes_nothing_and_recovers(void **state)
{
    struct audit_batch batch = open_batch(*state);
    batch.lines.cap = 1000;
    for (int i = 0; i < 5; i++)
        record_target(&batch, SLICE("/lost"));
    assert_false(audit_batch_flush(&batch));
    record_target(&batch, SLICE("/kept"));
    json_auto_t *records = close_batch(*state, &batch);
    assert_int_equal(json_array_size(records), 1);
    assert_slice_equal(json_slice(payload_member(records, 0, "path")), "/kept");
}

static void management_records_say_who_did_what(void **state)
{
    struct error err;
    struct audit_batch batch = open_batch(*state);
    json_auto_t *details = json_pack("{s:[s]}", "resources", "a.test");
    struct audit_action action = {0, "rules.add", "r1", "web", details, 1000, 3};
    assert_ok(audit_record_session(batch.writer, AUDIT_SESSION_START, 0, 2, &err), &err);
    assert_ok(audit_record_action(batch.writer, &action, &err), &err);
    json_auto_t *records = close_batch(*state, &batch);
    assert_has(json_array_get(records, 0), "{'action_type':'session', 'policy_revision':2}");
    assert_has(json_object_get(json_array_get(records, 0), "session"), "{'event':'start'}");
    assert_has(json_array_get(records, 1),
               "{'category':'AUDIT_CATEGORY_MANAGEMENT', 'action_type':'policy_action',"
               "'sandbox':'web', 'policy_revision':3, 'policy_action':{'operation':'rules.add',"
               "'subject':'r1', 'uid':1000, 'details':{'resources':['a.test']}}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(connection_has_every_field),
        SCRATCH_TEST(request_names_its_credentials),
        SCRATCH_TEST(only_the_path_of_a_target_is_kept),
        SCRATCH_TEST(long_path_is_cut_between_characters_and_marked),
        SCRATCH_TEST(any_bytes_give_a_bounded_line_of_ascii_json),
        SCRATCH_TEST(batch_that_overflowed_writes_nothing_and_recovers),
        SCRATCH_TEST(management_records_say_who_did_what),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
