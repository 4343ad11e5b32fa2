#include "common/alloc.h"
#include "common/settings_table.h"
#include "policyctl/command.h"
#include "policyctl/completion/suggest.h"
#include "tests/unit/policyctl/support.h"
#include "tests/unit/unit.h"

static void assert_suggests(const char *line, const char *current, const char *wanted)
{
    struct typed typed;
    AUTO_BUF struct buf out = {0};
    suggest_next(&out, (char **)type_line(&typed, line), current);
    AUTO_FREE char *start = xformat("\n%s", wanted);
    assert_contains(buf_string(&out), start);
}

static void every_command_and_flag_is_suggested(void **state)
{
    (void)state;
    for (const struct command *command = NULL; (command = command_next(command));) {
        struct slice first, second;
        slice_cut(slice_of(command->words), ' ', &first, &second);
        AUTO_FREE char *topic = xslicedup(first);
        assert_suggests("--json", "", topic);
        if (second.len)
            assert_suggests(topic, "", second.ptr);
        for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
            AUTO_FREE char *flag = each->flag ? xformat("--%s\t", each->flag) : NULL;
            if (flag)
                assert_suggests(command->words, "-", flag);
        }
    }
}

static void every_setting_is_suggested(void **state)
{
    (void)state;
    for (size_t i = 0; i < settings_table_count; i++)
        assert_suggests("settings unset", "", settings_table[i].key);
}

static void only_what_fits_is_suggested(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"settings set listen.anonymous", "", "words\ntrue\nfalse\n"},
        {"settings set workers", "", "words\nauto\n"},
        {"settings set no.such", "", "words\n"},
        {"settings get workers", "", "words\n"},
        {"init balanced", "", "words\n"},
        {"allow network --protocol", "", "words\ntcp\nudp\n"},
        {"secret set --token", "", "words\n"},
        {"sandbox add --token --kit", "", "files\n"},
        {"kit add", "", "words\n"},
        {"kit add --name gh web", "", "files\n"},
        {"ca import issuing.pem", "", "files\n"},
        {"org publish", "", "files\n"},
        {"--home", "", "files\n"},
        {"ls", "--wide=", "words\n"},
        {"ls", "--no-such=", "words\n"},
        {"ls --", "-", "words\n"},
        {"run -- curl", "--he", "command\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct typed typed;
        AUTO_BUF struct buf out = {0};
        suggest_next(&out, (char **)type_line(&typed, cases[i][0]), cases[i][1]);
        assert_string_equal(buf_string(&out), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_and_flag_is_suggested),
        cmocka_unit_test(every_setting_is_suggested),
        cmocka_unit_test(only_what_fits_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
