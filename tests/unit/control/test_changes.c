#include <unistd.h>

#include "common/db.h"
#include "common/home.h"
#include "tests/unit/control/fixture.h"

#define ALLOW_A "{'decision':'allow','resources':['a.test']}"

static void run_sql(const char *sql)
{
    sqlite3 *db;
    AUTO_FREE char *path = home_path(fixture.home, HOME_STORE);
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static void a_change_is_recorded_and_outlives_the_process(void **state)
{
    (void)state;
    call_ok("rules.add", ALLOW_A);
    assert_answer("changed", "true");
    assert_answer("revision", "1");
    assert_true(home_files_hold("audit/*", "\"rules.add\""));
    assert_true(home_files_hold("audit/*", "4242"));
    fixture_reopen();
    call_ok("status", "{}");
    assert_answer("revision", "1");
    assert_answer("running", "false");
    assert_answer("counts", "{'rules':1,'sandboxes':1,'secrets':0}");
}

static void a_change_that_changes_nothing_says_so(void **state)
{
    (void)state;
    static const char *const repeated[][2] = {
        {"policy.reset", "{}"},
        {"policy.init", "{'preset':'allow-all'}"},
        {"rules.add", ALLOW_A},
        {"settings.set", "{'key':'timeouts.idle','value':'5m'}"},
        {"settings.unset", "{'key':'timeouts.idle'}"},
        {"secrets.remove", "{'all':true}"},
    };
    fixture_attach((struct control_options){0});
    for (size_t i = 0; i < COUNT_OF(repeated); i++) {
        call_ok(repeated[i][0], "%s", repeated[i][1]);
        unsigned commits = fixture.commits;
        size_t recorded = read_home_files("audit/*").len;
        call_ok(repeated[i][0], "%s", repeated[i][1]);
        assert_answer("changed", "false");
        assert_non_null(answer_at("notes.0"));
        assert_int_equal(json_integer_value(answer_at("revision")), fixture.in_force->revision);
        assert_int_equal(fixture.commits, commits);
        assert_int_equal(read_home_files("audit/*").len, recorded);
    }
}

static void untouched_parts_are_shared(void **state)
{
    (void)state;
    fixture_attach((struct control_options){0});
    struct generation *before = generation_ref(fixture.in_force);
    call_ok("rules.add", ALLOW_A);
    assert_ptr_not_equal(fixture.in_force->snapshot, before->snapshot);
    assert_ptr_equal(fixture.in_force->settings, before->settings);
    assert_ptr_equal(fixture.in_force->sandboxes, before->sandboxes);
    assert_ptr_equal(fixture.in_force->keyring, before->keyring);
    generation_unref(before);
}

static void assert_home_is_untouched(void)
{
    for (int pass = 0; pass < 2; pass++) {
        call_ok("status", "{}");
        assert_answer("revision", "0");
        assert_answer("counts", "{'rules':0,'sandboxes':1,'secrets':0}");
        assert_false(home_files_hold(HOME_CONFIG, "7m"));
        fixture_reopen();
    }
}

static void a_daemon_that_cannot_prepare_calls_the_change_off(void **state)
{
    (void)state;
    fixture_attach((struct control_options){0});
    fixture.refuse_prepare = true;
    call_fails("sandboxes.add", "{'name':'web','deny_network':['a.test']}", ERROR_CONFLICT,
               "taken");
    call_fails("settings.set", "{'key':'timeouts.idle','value':'7m'}", ERROR_CONFLICT, "taken");
    assert_false(home_files_hold("audit/*", "policy_action"));
    assert_home_is_untouched();
}

static void a_failed_commit_restores_the_file_and_is_taken_back(void **state)
{
    (void)state;
    /* A deferred constraint is checked only by COMMIT. */
    run_sql("CREATE TABLE trap (name REFERENCES sandboxes (name) DEFERRABLE INITIALLY DEFERRED);"
            "CREATE TRIGGER spring AFTER UPDATE ON state BEGIN INSERT INTO trap VALUES ('x'); END");
    write_home_file(HOME_CONFIG, "# mine\n");
    fixture_attach((struct control_options){0});
    call_fails("settings.set", "{'key':'timeouts.idle','value':'7m'}", ERROR_INTERNAL, "FOREIGN");
    assert_int_equal(fixture.abandons, 1);
    assert_slice_equal(read_home_files(HOME_CONFIG), "# mine\n");
    assert_true(home_files_hold("audit/*", "abandoned"));
    assert_home_is_untouched();
}

static void presets_are_set_once_until_a_reset(void **state)
{
    (void)state;
    call_fails("policy.init", "{'preset':'open'}", ERROR_INVALID, "balanced");
    fixture_attach((struct control_options){.preset = "allow-all"});
    fixture_attach((struct control_options){.preset = "balanced"});
    assert_string_equal(fixture.in_force->preset, "allow-all");
    call_fails("policy.init", "{'preset':'balanced'}", ERROR_CONFLICT, "policyctl reset");
    call_ok("policy.reset", "{}");
    assert_answer("rules_removed", "1");
    call_ok("check", "{'target':'example.com'}");
    assert_answer("allowed", "false");
    call_ok("policy.init", "{'preset':'deny-all'}");
    call_ok("status", "{}");
    assert_answer("preset", "'deny-all'");
    assert_answer("workers", "3");
}

static void settings_say_when_they_are_not_in_force(void **state)
{
    (void)state;
    static const char *const overrides[] = {"timeouts.idle=1m"};
    fixture_attach((struct control_options){.overrides = overrides, .override_count = 1});
    call_ok("settings.set", "{'key':'timeouts.head','value':'2s'}");
    assert_answer("warnings", "[]");
    assert_int_equal(fixture.in_force->settings->timeouts_head, 2 * SECOND);
    call_ok("settings.set", "{'key':'timeouts.idle','value':'2m'}");
    assert_contains(answer_text("warnings.0"), "--set timeouts.idle");
    assert_int_equal(fixture.in_force->settings->timeouts_idle, MINUTE);
    call_ok("settings.set", "{'key':'workers','value':'61'}");
    assert_answer("restart_needed", "true");
    call_ok("settings.set", "{'key':'timeouts.head','value':'3s'}");
    assert_answer("warnings", "[]");
    call_fails("settings.set", "{'key':'worker','value':'1'}", ERROR_INVALID, "workers");
    call_fails("settings.set", "{'key':'upstream.ca_file','value':'/dev/null'}", ERROR_INVALID,
               "upstream.ca_file");
}

static void the_file_in_use_is_edited_and_reloaded(void **state)
{
    (void)state;
    struct error err;
    AUTO_FREE char *path = home_path(fixture.home, "other.yaml");
    write_home_file("other.yaml", "# mine\n");
    fixture_attach((struct control_options){.config_file = path});
    call_ok("settings.set", "{'key':'timeouts.idle','value':'7m'}");
    assert_true(home_files_hold("other.yaml", "7m") && home_files_hold("other.yaml", "# mine"));
    assert_false(home_files_hold(HOME_CONFIG, "7m"));

    assert_ok(control_reload(fixture.control, &err), &err);
    assert_int_equal(fixture.in_force->revision, 1);
    write_home_file("other.yaml", "timeouts: {idle: soon}\n");
    assert_false(control_reload(fixture.control, &err));
    assert_int_equal(fixture.in_force->settings->timeouts_idle, 7 * MINUTE);
    write_home_file("other.yaml", "timeouts: {idle: 9m}\n");
    assert_ok(control_reload(fixture.control, &err), &err);
    assert_int_equal(fixture.in_force->settings->timeouts_idle, 9 * MINUTE);
    assert_int_equal(fixture.in_force->revision, 2);
}

static void a_broken_config_is_mended_one_value_at_a_time(void **state)
{
    (void)state;
    write_home_file(HOME_CONFIG, "workers: many\ntimeouts:\n  idle: soon\n");
    fixture_reopen();
    call_fails("rules.add", ALLOW_A, ERROR_INVALID, "many");
    call_ok("settings.unset", "{'key':'workers'}");
    assert_contains(answer_text("warnings.0"), "soon");
    call_fails("status", "{}", ERROR_INVALID, "soon");
    call_ok("settings.set", "{'key':'timeouts.idle','value':'7m'}");
    assert_answer("warnings", "[]");
    call_ok("rules.add", ALLOW_A);
}

static void a_secret_is_never_shown_and_can_outlive_its_key(void **state)
{
    (void)state;
    call_ok("rules.add", ALLOW_A);
    call_ok("secrets.set_custom", "{'hosts':['a.test,b.test'],'env':'KEY','value':'hunter2-real'}");
    assert_answer("hosts", "['a.test','b.test']");
    AUTO_FREE char *placeholder = xstrdup(answer_text("placeholder"));
    call_ok("sandboxes.env", "{'name':'default'}");
    assert_string_equal(answer_text("env.KEY"), placeholder);
    call_ok("check", "{'target':'a.test'}");
    assert_answer("inspected", "true");
    assert_true(home_files_hold("audit/*", "KEY") && home_files_hold("*.db*", placeholder));
    assert_false(home_files_hold("audit/*", "hunter2") || home_files_hold("*.db*", "hunter2"));
    call_fails("secrets.set_custom", "{'hosts':['a.test'],'env':'HTTPS_PROXY','value':'x'}",
               ERROR_INVALID, "HTTPS_PROXY");

    AUTO_FREE char *key = home_path(fixture.home, "secrets.key");
    assert_int_equal(unlink(key), 0);
    fixture_reopen();
    call_fails("secrets.remove", "{'name':'OTHER'}", ERROR_NOT_FOUND, "OTHER");
    call_ok("secrets.remove", "{'name':'KEY'}");
    call_ok("check", "{'target':'a.test'}");
    assert_answer("inspected", "false");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOME_TEST(a_change_is_recorded_and_outlives_the_process),
        HOME_TEST(a_change_that_changes_nothing_says_so),
        HOME_TEST(untouched_parts_are_shared),
        HOME_TEST(a_daemon_that_cannot_prepare_calls_the_change_off),
        HOME_TEST(a_failed_commit_restores_the_file_and_is_taken_back),
        HOME_TEST(presets_are_set_once_until_a_reset),
        HOME_TEST(settings_say_when_they_are_not_in_force),
        HOME_TEST(the_file_in_use_is_edited_and_reloaded),
        HOME_TEST(a_broken_config_is_mended_one_value_at_a_time),
        HOME_TEST(a_secret_is_never_shown_and_can_outlive_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
