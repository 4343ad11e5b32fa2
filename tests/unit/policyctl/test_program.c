/* Whole commands against a fresh home, with no daemon and no terminal. */
#include <stdio.h>
#include <stdlib.h>

#include "common/home.h"
#include "policyctl/answer.h"
#include "policyctl/checker.h"
#include "policyctl/program.h"
#include "tests/unit/policyctl/support.h"
#include "tests/unit/scratch.h"

static int make_home(void **state)
{
    return scratch_enter(state) == 0 ? setenv("POSTERN_HOME", *state, true) : -1;
}

/* An `out` of "" means that nothing may be written there. */
static void expect(const char *line, enum status status, const char *out, const char *notes)
{
    struct typed typed;
    struct console console = {0};
    if (program_run(type_line(&typed, line), &console) != status)
        fail_msg("%s: wrong status, with: %s", line, buf_string(&console.notes));
    assert_contains(buf_string(&console.out), out);
    assert_true(*out || buf_len(&console.out) == 0);
    assert_contains(buf_string(&console.notes), notes);
    console_free(&console);
}

static void the_status_follows_the_verdict(void **state)
{
    (void)state;
    expect("check network a.test", STATUS_DENIED,
           "Denied: a.test:443\nGovernance: Local policy only\nContext: global\nReason: ",
           "policyctl allow network");
    expect("allow network a.test,b.test", STATUS_OK, "allow a.test", "");
    expect("deny network a.test --method DELETE", STATUS_OK, "deny a.test DELETE", "");
    expect("check http https://a.test/x", STATUS_OK, "Request: GET /x", "");
    expect("check http https://a.test/x --method DELETE --json", STATUS_DENIED, "\"explicit\"", "");
    expect("check network a..test", STATUS_DENIED, "Denied: a..test", "");
    expect("check network a.test --sandbox nobody", STATUS_ERROR, "", "no sandbox 'nobody'");
}

static void errors_follow_the_json_flag(void **state)
{
    (void)state;
    expect("ls --wdie --json", STATUS_ERROR, "{\"error\":{\"code\":\"invalid\",\"message\":", "");
    expect("inspect nothing --json", STATUS_ERROR, "\"not_found\"", "policyctl: ");
    expect("sandbox", STATUS_ERROR, "", "sandbox add");
}

static void losing_more_than_was_named_needs_force(void **state)
{
    (void)state;
    expect("allow network a.test,b.test", STATUS_OK, "a.test", "");
    expect("deny network a.test", STATUS_OK, "a.test", "");
    expect("reset", STATUS_ERROR, "", "--force");
    expect("rm network --resource A.TEST.", STATUS_ERROR, "", "--force");
    expect("ls", STATUS_OK, "deny", "");
    expect("rm network b.test", STATUS_ERROR, "", "write --resource b.test");
    expect("rm network --resource b.test", STATUS_OK, "Removed: allow b.test", "");
    expect("rm network --resource a.test -f", STATUS_OK, "Removed: deny a.test", "");
    expect("ls", STATUS_OK, "No rules", "");
    expect("secret set-custom --host a.test --env KEY --value hunter2", STATUS_OK, "sbx-cs-", "");
    expect("secret rm --all", STATUS_ERROR, "", "--force");
    expect("secret rm --all -f", STATUS_OK, "Removed secret KEY", "");
}

/* A renderer reads a key that is gone as empty, so only a test notices when an answer changes. */
static void renderers_find_what_they_show(void **state)
{
    (void)state;
    expect("init balanced", STATUS_OK, "now balanced, with 6 rules", "");
    expect("inspect default-package-managers", STATUS_OK, "Protocols:    tcp\n", "");
    expect("allow network a.test --protocol udp --private", STATUS_OK, "a.test over udp [private]",
           "Warning: ");
    expect("ls --wide", STATUS_OK, "network  local   local-policy  added", "");
    expect("sandbox add web --source 10.0.0.0/24 --token --label a=b", STATUS_OK, "Token:", "");
    expect("sandbox ls", STATUS_OK, "10.0.0.0/24  yes    runtime  enforce  -        -     a=b", "");
    expect("secret set-custom --host a.test --env KEY --placeholder sk-placeholder-1 --value "
           "hunter2 --header X-Key --sandbox web",
           STATUS_OK, "KEY (sandbox:web)", "sandbox env web");
    expect("secret ls", STATUS_OK, "sk-placeholder-1  sandbox:web  a.test  X-Key", "");
    expect("sandbox env web", STATUS_OK, "export KEY=sk-placeholder-1\n", "");
    expect("sandbox rm web", STATUS_OK, "0 rules and 1 secret", "");
    expect("settings set timeouts.idle 2h", STATUS_OK, "timeouts.idle is now 2h (file)", "");
    expect("settings get timeouts.idle", STATUS_OK, "2h\n", "");
    expect("settings list --wide", STATUS_OK, "Name servers", "");
    expect("status", STATUS_OK, "/audit\n", "");
    expect("ca export", STATUS_OK, "-----END CERTIFICATE-----\n", "");
    expect("reset -f", STATUS_OK, "Removed 7 rules", "");
}

static void slips_are_pointed_out(void **state)
{
    expect("deny network a.test --method GET POST", STATUS_ERROR, "", "--method GET,POST");
    expect("deny network a.test --method GET --path /a /b", STATUS_ERROR, "", "--path /a --path");
    expect("allow network a.test", STATUS_OK, "Stored: allow", "no daemon runs there");
    expect("allow network b.test", STATUS_OK, "Stored: allow", *state);
    expect("sandbox add web", STATUS_OK, "web", "");
    expect("sandbox env web", STATUS_OK, "export", "would count as `default`");
}

static void a_secret_is_checked_and_its_replacement_told(void **state)
{
    (void)state;
    expect("secret set-custom --host a.test,b.test --env K --value v1", STATUS_OK, "Stored", "");
    expect("secret set-custom --host a.test --env K --value v2", STATUS_OK, "Replaced secret K",
           "no longer bound to b.test;");
    expect("secret set-custom --host a.test --env PATH --value v", STATUS_ERROR, "", "cannot hold");
    expect("secret set-custom --host a.test --env LD_PRELOAD --value v", STATUS_ERROR, "",
           "cannot hold");
    expect("secret set-custom --host a.test --env NO_PROXY --value v", STATUS_ERROR, "",
           "cannot hold");
    expect("secret set-custom --host a.test --value \xef\xbb\xbf", STATUS_ERROR, "", "is empty");
}

static bool checker_allows(struct checker *checker, const char *home)
{
    struct error err;
    json_auto_t *request = json_pack("{s[s]}", "lines", "{\"target\":\"a.test\"}");
    json_auto_t *reply = checker_answer(checker, home, request, &err);
    assert_ok(reply, &err);
    assert_int_equal(home_holder(home), HOME_FREE);
    return answer_is(json_array_get(json_object_get(reply, "answers"), 0), "allowed");
}

static void a_batch_lets_other_commands_in_and_sees_their_changes(void **state)
{
    struct checker checker = {0};
    assert_false(checker_allows(&checker, *state));
    expect("allow network a.test", STATUS_OK, "a.test", "");
    assert_true(checker_allows(&checker, *state));
    expect("deny network a.test", STATUS_OK, "a.test", "");
    assert_false(checker_allows(&checker, *state));
    checker_free(&checker);
}

#define IN_A_HOME(test) cmocka_unit_test_setup_teardown(test, make_home, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_HOME(the_status_follows_the_verdict),
        IN_A_HOME(errors_follow_the_json_flag),
        IN_A_HOME(losing_more_than_was_named_needs_force),
        IN_A_HOME(renderers_find_what_they_show),
        IN_A_HOME(slips_are_pointed_out),
        IN_A_HOME(a_secret_is_checked_and_its_replacement_told),
        IN_A_HOME(a_batch_lets_other_commands_in_and_sees_their_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
