#include "policyctl/command.h"

const struct command_group command_groups[] = {
    {"Confinement", run_commands},
    {"Rules", policy_commands},
    {"Policy files", policy_file_commands},
    {"Decisions", check_commands},
    {"The audit trail", audit_query_commands},
    {"The audit trail", audit_report_commands},
    {"The audit trail", audit_chain_commands},
    {"Approvals", approval_commands},
    {"Sandboxes", sandbox_commands},
    {"Kits", kit_commands},
    {"Secrets", secret_commands},
    {"The CA", ca_commands},
    {"Organisation policy", org_commands},
    {"The firewall", firewall_commands},
    {"Postern itself", system_commands},
    {"Postern itself", completion_commands},
    {0},
};

const struct parameter common_parameters[] = {
    {"home", "DIR", NULL,
     "Postern's state (default: $POSTERN_HOME, else ~/.local/state/postern; for root, "
     "/var/lib/postern if it exists)"},
    {"json", NULL, NULL, "Answer in JSON", PARAMETER_SWITCH},
    {"help", NULL, NULL, "Show this help", PARAMETER_SWITCH, .letter = 'h'},
    {0},
};

const struct command *command_next(const struct command *previous)
{
    bool is_next = !previous;
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *command = group->commands; command->words; command++) {
            if (is_next)
                return command;
            is_next = command == previous;
        }
    }
    return NULL;
}

const struct parameter *parameter_next(const struct command *command,
                                       const struct parameter *previous)
{
    if (!previous)
        return command && command->parameters ? command->parameters : common_parameters;
    if (previous[1].help)
        return previous + 1;
    return previous + 2 == common_parameters + COUNT_OF(common_parameters) ? NULL
                                                                           : common_parameters;
}

bool command_is_under(const struct command *command, const char *topic)
{
    size_t length = strlen(topic);
    return length == 0 ||
           (strncmp(command->words, topic, length) == 0 && command->words[length] == ' ');
}

bool command_is_topic(const char *words)
{
    for (const struct command *each = NULL; *words && (each = command_next(each));) {
        if (command_is_under(each, words))
            return true;
    }
    return false;
}

bool command_takes_secret(const struct command *command)
{
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        if (each->kind == PARAMETER_SECRET)
            return true;
    }
    return false;
}

bool invocation_has(const struct invocation *call, const char *flag)
{
    return json_object_get(call->options, flag) != NULL;
}

const char *invocation_text(const struct invocation *call, const char *flag)
{
    return json_string_value(json_object_get(call->options, flag));
}
