/* The recorded decisions that `diff` and `learn` work from. Equal ones are counted together, so
 * memory follows the number of distinct ones, which has a limit. */
#pragma once

#include "policyctl/command.h"

/* Reads the records that the flags choose, and runs `operation` with `request` and their
 * `decisions`. With `one_sandbox`, those of others that had the name are passed over. The answer
 * gains `over_limit` and `of_other_sandboxes`, which count decisions, and notes that explain them.
 */
MUST_CHECK json_t *history_call(struct invocation *call, const char *operation, json_t *request,
                                bool one_sandbox, struct error *err);
