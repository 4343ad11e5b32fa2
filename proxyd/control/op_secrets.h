/* What the operations that set a secret share. */
#pragma once

#include "credstore/request.h"
#include "proxyd/control/call.h"

/* Stores it, makes that the call's change, and returns its description. */
MUST_CHECK json_t *secrets_put(struct call *call, const struct secret_request *asked,
                               struct error *err);

void secrets_warn_if_short(const struct call *call, const struct secret_request *asked);
