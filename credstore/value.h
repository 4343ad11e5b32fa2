/* What a secret's value must be, whether it is stored or fetched. */
#pragma once

#include "common/slice.h"

#define SECRET_VALUE_LIMIT (16 * KIB)

/* No HTTP field can carry one. */
bool secret_has_control(struct slice text);

/* What suggests that more than the secret was pasted, in words that quote none of it; or NULL. */
const char *secret_value_doubt(struct slice value);
