#include "policyctl/program.h"

#include "common/alloc.h"
#include "policyctl/answer.h"
#include "policyctl/arguments.h"
#include "policyctl/client.h"
#include "policyctl/help.h"
#include "proxyd/control/control.h"

static void write_remarks(struct console *console, const json_t *sentences, const char *label)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        console_note(console, "%s: %s", label, json_string_value(json_array_get(sentences, i)));
}

static enum status run_steps(struct invocation *call, struct error *err)
{
    const struct command *command = call->command;
    if (command->stream && (!command->stream_flag || invocation_has(call, command->stream_flag)))
        return command->stream(call, err) ? STATUS_OK : STATUS_ERROR;
    if (command->prepare && !command->prepare(call, err))
        return STATUS_ERROR;
    json_auto_t *answer = command->answer
                              ? command->answer(call, err)
                              : client_call(call, command->operation, call->request, err);
    if (!answer)
        return STATUS_ERROR;
    if (invocation_has(call, "json")) {
        console_json(call->console, answer, true);
    } else {
        write_remarks(call->console, json_object_get(answer, "warnings"), "Warning");
        write_remarks(call->console, json_object_get(answer, "notes"), "Note");
        if (command->render)
            command->render(call, answer);
        if (call->idle_home && answer_is(answer, "changed"))
            console_note(call->console, "Stored in %s; no daemon runs there", call->idle_home);
    }
    bool denied = command->verdict_key && !answer_is(answer, command->verdict_key);
    return denied ? STATUS_DENIED : STATUS_OK;
}

static enum status run_help(struct invocation *call, struct error *err)
{
    if (invocation_has(call, "help")) {
        if (call->command)
            help_for_command(call->console, call->command);
        else
            help_for_topic(call->console, call->topic);
        return STATUS_OK;
    }
    struct console page = {.width = call->console->width};
    help_for_topic(&page, call->topic);
    console_blank_line(&page);
    buf_append(&call->console->notes, buf_slice(&page.out));
    console_free(&page);
    error_set(err, ERROR_INVALID, "a command is missing; choose one of those listed");
    return STATUS_ERROR;
}

static void report(const struct invocation *call, const struct error *err)
{
    if (invocation_has(call, "json")) {
        json_auto_t *answer = xcheck(control_error_to_json(err));
        console_json(call->console, answer, true);
    }
    console_note(call->console, "policyctl: %s", err->message);
}

enum status program_run(char *const *arguments, struct console *console)
{
    struct error err = {0};
    struct invocation call = {.console = console};
    enum status status = STATUS_ERROR;
    if (arguments_parse(&call, arguments, &err)) {
        console->home = invocation_text(&call, "home");
        bool runs = call.command && !invocation_has(&call, "help");
        status = runs ? run_steps(&call, &err) : run_help(&call, &err);
        if (status == STATUS_OK && call.incomplete)
            status = STATUS_DENIED;
        console->home = NULL;
    }
    if (status == STATUS_ERROR)
        report(&call, &err);
    arguments_release(&call);
    return status;
}
