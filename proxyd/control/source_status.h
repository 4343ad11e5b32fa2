/* The secrets whose last fetch failed, for `status`. */
#pragma once

#include "common/json.h"
#include "proxyd/control/generation.h"

/* A list of {secret, at, error}. */
json_t *source_failures_to_json(const struct generation *generation);
