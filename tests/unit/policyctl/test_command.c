#include "common/alloc.h"
#include "common/file.h"
#include "policyctl/arguments.h"
#include "policyctl/lookup.h"
#include "policyctl/program.h"
#include "proxyd/control/operations.h"
#include "tests/unit/policyctl/support.h"
#include "tests/unit/unit.h"

static void every_example_parses_as_its_command(void **state)
{
    (void)state;
    for (const struct command *command = NULL; (command = command_next(command));) {
        struct typed typed;
        struct error err;
        struct invocation call = {0};
        assert_ok(arguments_parse(&call, type_line(&typed, command->example), &err), &err);
        assert_ptr_equal(call.command, command);
        arguments_release(&call);
    }
}

static void every_help_has_its_example_and_flags(void **state)
{
    (void)state;
    for (const struct command *command = NULL; (command = command_next(command));) {
        struct typed typed;
        struct console console = {0};
        AUTO_FREE char *line = xformat("%s --help", command->words);
        assert_int_equal(program_run(type_line(&typed, line), &console), STATUS_OK);
        const char *help = buf_string(&console.out);
        assert_contains(help, command->example);
        assert_contains(help, "--json");
        for (const struct parameter *each = NULL; (each = parameter_next(command, each));)
            assert_contains(help, each->flag ? each->flag : each->value);
        console_free(&console);
    }
}

static void every_command_has_one_way_to_run(void **state)
{
    (void)state;
    for (const struct command *command = NULL; (command = command_next(command));) {
        struct error err;
        bool always_streams = command->stream && !command->stream_flag;
        assert_int_equal(!!command->operation + !!command->answer + always_streams, 1);
        if (command->operation) {
            assert_ok(operation_find(command->operation, &err), &err);
            assert_true(command->render != NULL);
        }
    }
}

/* Flags may come before the command's words, so they must be readable without knowing it. But
 * `secret set` spells its --token as sbx does, and that one must follow the words. */
static void a_flag_takes_a_value_everywhere_or_nowhere(void **state)
{
    (void)state;
    for (const struct command *command = NULL; (command = command_next(command));) {
        for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
            assert_int_equal(each->kind == PARAMETER_SWITCH, each->value == NULL);
            if (!each->flag || (each->value && strcmp(each->flag, "token") == 0))
                continue;
            struct error err;
            AUTO_FREE char *name = xformat("--%s", each->flag);
            assert_int_equal(!lookup_flag(NULL, slice_of(name), &err)->value, !each->value);
        }
    }
}

static void the_manual_has_a_place_for_every_group(void **state)
{
    (void)state;
    struct error err;
    AUTO_BUF struct buf manual = {0};
    assert_ok(file_read(SOURCE_DIR "/docs/policyctl.md", MIB, &manual, &err), &err);
    for (const struct command_group *group = command_groups; group->title; group++) {
        AUTO_FREE char *marker = xformat("<!-- generated: %s -->", group->title);
        assert_contains(buf_string(&manual), marker);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_example_parses_as_its_command),
        cmocka_unit_test(every_help_has_its_example_and_flags),
        cmocka_unit_test(every_command_has_one_way_to_run),
        cmocka_unit_test(a_flag_takes_a_value_everywhere_or_nowhere),
        cmocka_unit_test(the_manual_has_a_place_for_every_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
