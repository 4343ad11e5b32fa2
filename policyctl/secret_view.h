/* The answers of the secret commands, for people. */
#pragma once

#include "policyctl/command.h"

void secret_render_set(const struct invocation *call, const json_t *answer);
void secret_render_import(const struct invocation *call, const json_t *answer);
void secret_render_bind(const struct invocation *call, const json_t *answer);
void secret_render_list(const struct invocation *call, const json_t *answer);
void secret_render_remove(const struct invocation *call, const json_t *answer);
