#include "proxyd/control/operations.h"

#include "common/text.h"

static const struct operation operations[] = {
    {"check", op_check, 0},
    {"check.batch", op_check_batch, 0},
    {"policy.init", op_policy_init, OPERATION_CHANGES},
    {"policy.reset", op_policy_reset, OPERATION_CHANGES},
    {"policy.apply", op_policy_apply, OPERATION_CHANGES},
    {"policy.test", op_policy_test, OPERATION_CHANGES},
    {"policy.import_sbx", op_policy_import_sbx, OPERATION_CHANGES},
    {"policy.export", op_policy_export, 0},
    {"policy.diff", op_policy_diff, OPERATION_CHANGES},
    {"policy.learn", op_policy_learn, 0},
    {"rules.add", op_rules_add, OPERATION_CHANGES},
    {"rules.remove", op_rules_remove, OPERATION_CHANGES},
    {"rules.list", op_rules_list, 0},
    {"rules.inspect", op_rules_inspect, 0},
    {"log", op_log, OPERATION_READS_STORE | OPERATION_READS_TRAFFIC},
    {"approvals.list", op_approvals_list, OPERATION_READS_STORE | OPERATION_READS_TRAFFIC},
    {"approvals.inspect", op_approvals_inspect, OPERATION_READS_STORE | OPERATION_READS_TRAFFIC},
    {"approvals.respond", op_approvals_respond, OPERATION_CHANGES | OPERATION_READS_TRAFFIC},
    {"sandboxes.add", op_sandboxes_add, OPERATION_CHANGES},
    {"sandboxes.put", op_sandboxes_put, OPERATION_CHANGES},
    {"sandboxes.set", op_sandboxes_set, OPERATION_CHANGES},
    {"sandboxes.list", op_sandboxes_list, OPERATION_READS_STORE},
    {"sandboxes.inspect", op_sandboxes_inspect, OPERATION_READS_STORE},
    {"sandboxes.remove", op_sandboxes_remove, OPERATION_CHANGES},
    {"sandboxes.env", op_sandboxes_env, OPERATION_READS_STORE},
    {"kits.add", op_kits_add, OPERATION_CHANGES},
    {"kits.exposures", op_kits_exposures, OPERATION_READS_STORE},
    {"kits.remove", op_kits_remove, OPERATION_CHANGES},
    {"secrets.set", op_secrets_set, OPERATION_CHANGES},
    {"secrets.import", op_secrets_import, OPERATION_CHANGES},
    {"secrets.bind", op_secrets_bind, OPERATION_CHANGES},
    {"secrets.import_bindings", op_secrets_import_bindings, OPERATION_CHANGES},
    {"secrets.set_custom", op_secrets_set_custom, OPERATION_CHANGES},
    {"secrets.list", op_secrets_list, OPERATION_READS_STORE | OPERATION_MENDS},
    {"secrets.remove", op_secrets_remove, OPERATION_CHANGES | OPERATION_MENDS},
    {"ca.export", op_ca_export, 0},
    {"ca.show", op_ca_show, 0},
    {"ca.import", op_ca_import, OPERATION_CHANGES},
    {"ca.rotate", op_ca_rotate, OPERATION_CHANGES},
    {"settings.list", op_settings_list, 0},
    {"settings.get", op_settings_get, 0},
    {"settings.set", op_settings_set, OPERATION_CHANGES | OPERATION_MENDS},
    {"settings.unset", op_settings_unset, OPERATION_CHANGES | OPERATION_MENDS},
    {"audit.key", op_audit_key, 0},
    {"audit.prune", op_audit_prune, 0},
    {"org.refresh", op_org_refresh, 0},
    {"profiles.list", op_profiles_list, 0},
    {"status", op_status, 0},
};

const struct operation *operation_find(const char *name, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (strcmp(operations[i].name, name) == 0)
            return &operations[i];
    }
    struct text_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        text_suggest(&suggestion, operations[i].name);
    if (suggestion.nearest)
        error_set(err, ERROR_NOT_FOUND, "there is no operation '%s'; did you mean '%s'?",
                  SHOWN(slice_of(name)), suggestion.nearest);
    else
        error_set(err, ERROR_NOT_FOUND, "there is no operation '%s'; docs/control.md lists them",
                  SHOWN(slice_of(name)));
    return NULL;
}
