/* What the operations that set a secret share. */
#pragma once

#include "credstore/request.h"
#include "proxyd/control/call.h"

/* Stores it, makes that the call's change, and returns its description. */
MUST_CHECK json_t *secrets_put(struct call *call, const struct secret_request *asked,
                               struct error *err);

/* Notes how to allow the described secret's plainly named hosts, if policy allows none. */
void secrets_note_if_unreachable(const struct call *call, const struct secret_terms *terms,
                                 const json_t *secret);

/* Of one that is too short to scrub, or that seems to hold more than the secret. */
void secrets_warn_of_value(const struct call *call, const struct secret_request *asked);

/* Says that this process will fetch no secret from a source. Call it while there is one thread. */
void secrets_forgo_commands(void);
