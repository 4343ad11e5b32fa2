/* Every operation. docs/control.md and docs/openapi.yaml give their requests and answers. */
#pragma once

#include "proxyd/control/call.h"

/* ERROR_NOT_FOUND, with the nearest name suggested, if there is none. */
MUST_CHECK const struct operation *operation_find(const char *name, struct error *err);

/* op_policy.c */
operation_fn op_policy_init, op_policy_reset;
/* op_policy_files.c */
operation_fn op_policy_apply, op_policy_test, op_policy_export, op_policy_import_sbx,
    op_policy_diff;
/* op_learn.c */
operation_fn op_policy_learn;
/* op_rules.c */
operation_fn op_rules_add, op_rules_remove;
/* op_rules_list.c */
operation_fn op_rules_list, op_rules_inspect;
/* op_check.c */
operation_fn op_check, op_check_batch;
/* op_approvals.c */
operation_fn op_approvals_list, op_approvals_inspect, op_approvals_respond;
/* op_log.c */
operation_fn op_log;
/* op_sandboxes.c */
operation_fn op_sandboxes_add, op_sandboxes_set, op_sandboxes_list, op_sandboxes_remove,
    op_sandboxes_inspect, op_sandboxes_env;
/* op_sandboxes_put.c */
operation_fn op_sandboxes_put;
/* op_kits.c */
operation_fn op_kits_add, op_kits_exposures, op_kits_remove;
/* op_secrets.c */
operation_fn op_secrets_set_custom, op_secrets_list, op_secrets_remove;
/* op_secrets_services.c */
operation_fn op_secrets_set, op_secrets_import, op_secrets_bind, op_secrets_import_bindings;
/* op_settings.c */
operation_fn op_settings_list, op_settings_get, op_settings_set, op_settings_unset;
/* op_ca.c. Only control_switch_ca runs the last. */
operation_fn op_ca_export, op_ca_show, op_ca_import, op_ca_rotate, op_ca_switch;
/* op_audit.c */
operation_fn op_audit_key, op_audit_prune;
/* op_org.c */
operation_fn op_org_refresh, op_profiles_list;
/* op_status.c */
operation_fn op_status;

/* Not in the table: only control_reload runs it. In op_settings.c. */
operation_fn op_reload;

/* Not in the table: only control_open_lease runs it. In op_leases.c. */
operation_fn op_leases_open;
