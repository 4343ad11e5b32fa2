#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/file.h"
#include "credstore/cipher.h"
#include "credstore/keyring.h"
#include "credstore/row.h"
#include "tests/unit/credstore/fixture.h"

#define VALUE "the-real-value"
#define BASE "'hosts':['a.test'], 'value':'" VALUE "'"
#define LOGIN "'registry':'a.test', 'username':'user', 'value':'" VALUE "'"

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "(absent)";
}

static size_t count(const struct fixture *fixture, struct secret_filter filter)
{
    struct error err;
    json_auto_t *list = secret_store_list(fixture->db, &filter, &err);
    assert_ok(list, &err);
    return json_array_size(list);
}

static void assert_refused(const struct fixture *fixture, const char *members, const char *cause)
{
    struct error err;
    size_t before = count(fixture, (struct secret_filter){0});
    if (fixture_try_set(fixture, members, &err))
        fail_msg("accepted %s", members);
    assert_contains(err.message, cause);
    assert_null(strstr(err.message, VALUE));
    assert_int_equal(count(fixture, (struct secret_filter){0}), before);
}

static void value_is_in_no_answer_and_no_file(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    json_auto_t *secret = fixture_try_set(
        fixture, "'hosts':['A.Test.', 'b.test:8443,a.test'], 'value':'" VALUE "'", &err);
    assert_ok(secret, &err);
    assert_int_equal(strlen(text_of(secret, "placeholder")), strlen("sbx-cs-") + 16);
    assert_string_equal(text_of(secret, "name"), text_of(secret, "placeholder"));
    assert_string_equal(text_of(secret, "scope"), "global");
    AUTO_BUF struct buf seen = {0};
    json_auto_t *list = secret_store_list(fixture->db, &(struct secret_filter){0}, &err);
    json_append(&seen, secret);
    json_append(&seen, list);
    assert_contains(buf_string(&seen), "\"hosts\":[\"a.test\",\"b.test:8443\"]");
    const char *files[] = {"postern.db", "postern.db-wal", SECRET_KEY_FILE_NAME};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = xformat("%s/%s", (char *)fixture->home, files[i]);
        struct stat info;
        assert_ok(file_read(path, MIB, &seen, &err), &err);
        assert_int_equal(stat(path, &info), 0);
        assert_int_equal(info.st_mode & ALLPERMS, 0600);
    }
    assert_int_equal(slice_find(buf_slice(&seen), SLICE(VALUE)), SIZE_MAX);
}

static void bad_requests_name_their_cause(void **state)
{
    const char *cases[][2] = {
        {"'value':'v'", "--host"},
        {"'hosts':[], 'value':'v'", "--host"},
        {"'hosts':['**'], 'value':'v'", "every host"},
        {"'hosts':['**:443'], 'value':'v'", "every host"},
        {"'hosts':['a..test'], 'value':'v'", "a..test"},
        {"'hosts':['a.test']", "empty"},
        {"'hosts':['a.test'], 'value':' \\n'", "empty"},
        {"'hosts':['a.test'], 'value':'" VALUE "\\r\\nX: y'", "control"},
        {"'hosts':['a.test'], 'value':'a\\u0085b'", "control"},
        {BASE ", 'env':'1A'", "--env '1A'"},
        {BASE ", 'env':''", "--env"},
        {BASE ", 'env':'KEY=other'", "'KEY=...'"},
        {"'hosts':['https://a.test/v1'], 'value':'v'", "only its host"},
        {BASE ", 'placeholder':'ab'", "short"},
        {BASE ", 'placeholder':'sk-{random}'", "brace"},
        {BASE ", 'placeholder':'a b c'", "space"},
        {BASE ", 'placeholder':'" VALUE "'", "holds the secret"},
        {BASE ", 'header':'X-Key: 1'", "no field name"},
        {BASE ", 'header':'HOST'", "routes"},
        {BASE ", 'header':'Transfer-Encoding'", "frames"},
        {BASE ", 'header':'Proxy-Authorization'", "frames"},
        {BASE ", 'header':'Content-Type'", "send it back"},
        {BASE ", 'header':'X-Request-Id'", "send it back"},
        {BASE ", 'header':'X-HTTP-Method-Override'", "method"},
        {BASE ", 'format':'Bearer %s'", "--header"},
        {BASE ", 'header':'A', 'format':'Bearer'", "exactly once"},
        {BASE ", 'header':'A', 'format':'%s%s'", "exactly once"},
        {BASE ", 'header':'A', 'format':'%s\\nB: c'", "control"},
        {BASE ", 'header':'A', 'format':'Bearer " VALUE "'", "holds the secret"},
        {BASE ", 'command':'true'", "one source"},
        {BASE ", 'refresh':'5m'", "never changes"},
        {BASE ", 'mode':'strict'", "--format"},
        {BASE ", 'mode':'never'", "always, sentinel or strict"},
        {BASE ", 'path':'v1'", "--path"},
        {BASE ", 'path':'re:/v1'", "regular expression"},
        {"'service':'a', 'command':' '", "--command"},
        {"'service':'a', 'command':'true', 'refresh':'5'", "--refresh"},
        {"'service':'a', 'ref':'" VALUE "'", "op://"},
        {"'service':'a', 'ref':'op://vault//field'", "op://"},
        {"'service':'a', 'ref':'arn:aws:s3:eu-west-1:1:secret:name'", "op://"},
        {"'service':'" VALUE "!', 'value':'v'", "no service's name"},
        {"'service':'a', 'username':'u', 'value':'v'", "only with --registry"},
        {"'registry':'a.test', 'value':'v'", "--username"},
        {"'registry':'u:" VALUE "@a.test', 'value':'v'", "holds a login"},
        {"'registry':'a.test/team/image', 'username':'u', 'value':'v'", "only the host"},
        {"'registry':'http://a.test', 'username':'u', 'value':'v'", "in clear"},
        {LOGIN ", 'auth_endpoint':'http://b.test/token'", "in clear"},
        {LOGIN ", 'auth_endpoint':'https://b.test/token?a=1'", "no query"},
        {LOGIN ", 'auth_endpoint':'b.test'", "https URL"},
        {BASE ", 'heeder':'A'", "did you mean"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(*state, cases[i][0], cases[i][1]);
    AUTO_FREE char *huge = xformat("'hosts':['a.test'], 'value':'%020000d'", 1);
    assert_refused(*state, huge, "limit of 16384");
}

static void setting_again_keeps_the_placeholder(void **state)
{
    struct error err;
    json_auto_t *first =
        fixture_try_set(*state, BASE ", 'env':'KEY', 'placeholder':'sk-{rand}'", &err);
    const char *placeholder = text_of(first, "placeholder");
    AUTO_FREE char *by_placeholder = xformat(BASE ", 'placeholder':'%s'", placeholder);
    const char *repeats[] = {BASE ", 'env':'KEY'", BASE ", 'env':'KEY', 'placeholder':'sk-{rand}'",
                             by_placeholder};
    assert_true(json_is_false(json_object_get(first, "replaced")));
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        json_auto_t *again = fixture_try_set(*state, repeats[i], &err);
        assert_ok(again, &err);
        assert_true(json_is_true(json_object_get(again, "replaced")));
        assert_string_equal(text_of(again, "placeholder"), placeholder);
        assert_string_equal(text_of(again, "name"), "KEY");
    }
    assert_int_equal(count(*state, (struct secret_filter){0}), 1);
    fixture_set(*state, BASE ", 'placeholder':'other-1'");
    assert_refused(*state, BASE ", 'env':'KEY', 'placeholder':'new-{rand}'", placeholder);
    assert_refused(*state, BASE ", 'env':'KEY', 'placeholder':'other-1'", placeholder);
    assert_refused(*state, BASE ", 'placeholder':'other-10', 'sandbox':'web'", "mistaken");
}

static void scopes_are_listed_and_removed_apart(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    fixture_set(fixture, BASE ", 'env':'A', 'placeholder':'web-a', 'sandbox':'web'");
    fixture_set(fixture, BASE ", 'env':'A', 'placeholder':'global-a'");
    fixture_set(fixture, BASE ", 'env':'B', 'placeholder':'global-b'");
    fixture_set(fixture, BASE ", 'env':'C', 'placeholder':'db-c', 'sandbox':'db'");
    fixture_set(fixture, BASE);
    assert_int_equal(count(fixture, (struct secret_filter){.global = true}), 3);

    assert_null(secret_store_remove(fixture->db, &(struct secret_filter){"db-c", "web"}, &err));
    assert_int_equal(err.code, ERROR_NOT_FOUND);
    const struct secret_filter steps[] = {{.sandbox = "web"}, {.placeholder = "db-c"}, {0}};
    const size_t left[] = {4, 3, 0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        json_auto_t *removed = secret_store_remove(fixture->db, &steps[i], &err);
        assert_ok(removed, &err);
        assert_int_equal(count(fixture, (struct secret_filter){0}), left[i]);
    }
}

static void a_sandbox_takes_every_kind_with_it(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    const struct secret_terms login = {SECRET_OAUTH, "web", "github", .source = SOURCE_OAUTH};
    assert_ok(secret_row_put(fixture->db, fixture->home, &login, SLICE("{}"), 0, &err), &err);
    fixture_set(fixture, "'service':'github', 'value':'v', 'sandbox':'web'");
    fixture_set(fixture, "'service':'github', 'value':'v'");
    fixture_set(fixture, LOGIN ", 'sandbox':'web'");
    fixture_set(fixture, BASE ", 'sandbox':'web'");
    assert_int_equal(count(fixture, (struct secret_filter){.sandbox = "web", .name = "github"}), 2);
    json_auto_t *removed =
        secret_store_remove(fixture->db, &(struct secret_filter){.sandbox = "web"}, &err);
    assert_int_equal(json_array_size(removed), 4);
    assert_int_equal(count(fixture, (struct secret_filter){0}), 1);
}

static void assert_unusable(const struct fixture *fixture, const char *cause)
{
    struct error err;
    assert_null(keyring_load(fixture->db, fixture->home, &err));
    assert_contains(err.message, cause);
    assert_refused(fixture, BASE, cause);
}

static void bad_key_file_overwrites_nothing(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    AUTO_FREE char *path = xformat("%s/" SECRET_KEY_FILE_NAME, (char *)fixture->home);
    AUTO_BUF struct buf key = {0};
    fixture_set(fixture, BASE);
    assert_ok(file_read(path, KIB, &key, &err), &err);
    assert_int_equal(unlink(path), 0);
    assert_unusable(fixture, "is missing");
    assert_int_not_equal(access(path, F_OK), 0);
    assert_ok(file_replace(path, SLICE("short"), 0600, &err), &err);
    assert_unusable(fixture, "is damaged");
    assert_ok(file_replace(path, SLICE("0123456789abcdef0123456789abcdef"), 0600, &err), &err);
    assert_unusable(fixture, "cannot decrypt");
    assert_ok(file_replace(path, buf_slice(&key), 0644, &err), &err);
    assert_unusable(fixture, "mode 0600");
    assert_int_equal(chmod(path, 0600), 0);
    struct keyring *keyring = keyring_load(fixture->db, fixture->home, &err);
    assert_ok(keyring, &err);
    assert_int_equal(keyring_count(keyring), 1);
    keyring_unref(keyring);
}

static void edited_row_cannot_be_decrypted(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    const char *edits[] = {
        "hosts = 'b.test'",
        "sandbox = NULL",
        "env = 'OTHER'",
        "placeholder = 'else'",
        "header = NULL",
        "format = 'x%s'",
        "sealed = x'00'",
        "header = 'A%s', format = NULL",
        "kind = 1",
        "name = 'github'",
        "path = '/'",
        "username = 'u'",
        "auth_endpoint = 'x'",
        "mode = 1",
        "source = 1",
        "refresh = 1",
        "allow_cleartext = 1",
        "no_scrub = 1",
    };
    fixture_set(fixture, BASE ", 'env':'K', 'sandbox':'web', 'header':'A', 'format':'%s'");
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        AUTO_FREE char *sql = xformat("UPDATE secrets SET %s", edits[i]);
        assert_ok(db_begin(fixture->db, &err) && db_run(fixture->db, sql, NULL, &err), &err);
        assert_unusable(fixture, "cannot decrypt");
        db_rollback(fixture->db);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(value_is_in_no_answer_and_no_file),
        FIXTURE_TEST(bad_requests_name_their_cause),
        FIXTURE_TEST(setting_again_keeps_the_placeholder),
        FIXTURE_TEST(scopes_are_listed_and_removed_apart),
        FIXTURE_TEST(a_sandbox_takes_every_kind_with_it),
        FIXTURE_TEST(bad_key_file_overwrites_nothing),
        FIXTURE_TEST(edited_row_cannot_be_decrypted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
