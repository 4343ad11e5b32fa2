#include "policyctl/arguments.h"
#include "tests/unit/policyctl/support.h"
#include "tests/unit/unit.h"

static void lines_become_requests(void **state)
{
    static const char *const cases[][3] = {
        {"ls", "ls", "{}"},
        {"policy ls web", "ls", "{\"sandbox\":\"web\"}"},
        {"--home ls --json log ls", "log", "{\"sandbox\":\"ls\"}"},
        {"--sandbox web allow --private network a.test", "allow network",
         "{\"sandbox\":\"web\",\"private\":true,\"resources\":[\"a.test\"]}"},
        {"deny network a,b c --query=x=1,2 --query y=", "deny network",
         "{\"resources\":[\"a,b\",\"c\"],\"query\":[\"x=1,2\",\"y=\"]}"},
        {"check network -- --help", "check network", "{\"target\":\"--help\"}"},
        {"check network a\xff", "check network", "{\"target\":\"a\xef\xbf\xbd\"}"},
        {"check --batch -", "check", "{}"},
        {"log --limit 20", "log", "{\"limit\":20}"},
        {"secret ls -g", "secret ls", "{\"global\":true}"},
        {"settings", "settings", "{}"},
        {"settings set guard.exempt ''", "settings set",
         "{\"key\":\"guard.exempt\",\"value\":\"\"}"},
        {"sandbox add policy --label a=b=c --label d=", "sandbox add",
         "{\"name\":\"policy\",\"labels\":{\"a\":\"b=c\",\"d\":\"\"}}"},
        {"--version", "version", "{}"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct typed typed;
        struct error err;
        struct invocation call = {0};
        AUTO_BUF struct buf request = {0};
        assert_ok(arguments_parse(&call, type_line(&typed, cases[i][0]), &err), &err);
        json_append(&request, call.request);
        assert_string_equal(call.command->words, cases[i][1]);
        assert_string_equal(buf_string(&request), cases[i][2]);
        arguments_release(&call);
    }
}

static struct error refusal_of(const char *line)
{
    struct typed typed;
    struct error err = {0};
    struct invocation call = {0};
    if (arguments_parse(&call, type_line(&typed, line), &err))
        fail_msg("accepted: %s", line);
    assert_int_equal(err.code, ERROR_INVALID);
    arguments_release(&call);
    return err;
}

static void mistakes_are_explained(void **state)
{
    static const char *const cases[][2] = {
        {"alow network a", "unknown command 'alow'; did you mean 'allow'?"},
        {"sandbox list", "did you mean 'sandbox ls'?"},
        {"secret set-costum", "did you mean 'secret set-custom'?"},
        {"allow example.com", "write 'allow network'"},
        {"frobnicate", "see 'policyctl --help'"},
        {"ls --wdie", "unknown flag '--wdie'; did you mean '--wide'?"},
        {"ls -wide", "did you mean '--wide'?"},
        {"--hoem x ls", "did you mean '--home'?"},
        {"deny network a --private", "'deny network' has no flag '--private'"},
        {"ls --wide --wide", "--wide is given twice"},
        {"--home a ls --home b", "--home is given twice"},
        {"ls --wide=no", "--wide takes no value"},
        {"ls a b", "unexpected argument 'b'"},
        {"ls a '\033[2J'", "'\\x1b[2J'"},
        {"allow network", "needs RESOURCE"},
        {"allow network a --sandbox", "--sandbox needs a value"},
        {"allow network a --sandbox --json", "--sandbox needs a value"},
        {"allow network a --sandbox ''", "--sandbox is empty"},
        {"allow network a\xff", "not valid UTF-8"},
        {"log --limit 0", "whole number"},
        {"log --limit 99999999999999999999", "whole number"},
        {"sandbox add a --label b", "--label takes KEY=VALUE, not 'b'"},
        {"sandbox add a --label b=1 --label b=2", "'b' twice"},
        {"sandbox env a --format fish", "shell|docker"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = refusal_of(cases[i][0]);
        assert_contains(err.message, cases[i][1]);
    }
}

static void no_error_quotes_a_secret(void **state)
{
    static const char *const lines[] = {
        "secret set-custom --host a hunter2",
        "secret set-custom --host a --value two hunter2",
        "secret set-custom --host a --value x --value hunter2",
        "secret set-custom --host a --valeu=hunter2",
        "secret set-custom --host a --valeu hunter2",
        "secret set-custom --host a --value-stdin=hunter2",
        "secret set-custom --host a --value --hunter2",
        "secret set-custom --host a --value hunter2\xff",
        "secret set-custom --host --value hunter2",
        "secret set-custom --host a -hunter2",
        "--valeu hunter2 secret set-custom",
        "--value hunter2 secret set-costum",
        "--value --hunter2 secret set-custom",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct error err = refusal_of(lines[i]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

static void a_secret_is_wiped_from_the_arguments(void **state)
{
    static const char *const lines[] = {"secret set-custom --host a --value hunter2",
                                        "--value=hunter2 secret set-custom --host a"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct typed typed;
        struct error err;
        struct invocation call = {0};
        assert_ok(arguments_parse(&call, type_line(&typed, lines[i]), &err), &err);
        assert_slice_equal(json_slice(json_object_get(call.request, "value")), "hunter2");
        assert_null(memmem(typed.text, sizeof typed.text, "ter2", strlen("ter2")));
        arguments_release(&call);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_become_requests),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(no_error_quotes_a_secret),
        cmocka_unit_test(a_secret_is_wiped_from_the_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
