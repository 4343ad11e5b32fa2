/* `secret import`: keys from the caller's environment, or bindings from sbx's credentials.yaml. */
#pragma once

#include "policyctl/command.h"

MUST_CHECK json_t *secret_import_answer(struct invocation *call, struct error *err);
