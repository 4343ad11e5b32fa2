/* How the answers of `diff` and `learn` look to people. */
#pragma once

#include "policyctl/command.h"

void learn_view_diff(const struct invocation *call, const json_t *answer);

/* A policy file, with all that is not a rule as comments. */
void learn_view_draft(const struct invocation *call, const json_t *answer);
