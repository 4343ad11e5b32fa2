/* What a policy file would do to recorded decisions. */
#pragma once

#include "proxyd/control/call.h"
#include "rules/policy_file.h"

/* The answer of a dry run of the file, with `changes`, `unknown` and `changed_since` added. */
MUST_CHECK json_t *policy_diff(struct call *call, const struct policy_file *file, struct slice text,
                               const json_t *decisions, struct error *err);
