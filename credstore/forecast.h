/* Which secrets a request would get, for `policyctl check`. No value is read or fetched. */
#pragma once

#include "common/json.h"
#include "credstore/inject.h"

/* The `credentials` of Check in docs/openapi.yaml. Of the request it needs no arena and no times.
 * `refusal` is why the request would not be sent at all, or NULL. */
json_t *forecast_credentials(const struct keyring *keyring, const struct inject_request *request,
                             const char *refusal);
