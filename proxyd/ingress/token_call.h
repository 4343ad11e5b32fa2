/* One use of a kit's OAuth token endpoint, by a guest or by the proxy itself.
 *
 *     a login:   read the body -> errand -> take the supply's turn -> store -> answer
 *     a refresh: read the body -> take the supply's turn -> errand -> store -> answer
 *
 * The proxy's own refresh has no body to read, and nobody to answer. */
#pragma once

#include "proxyd/ingress/exchange_private.h"

/* For a request that policy lets through. If it may be for a token endpoint, a call stands in for
 * its origin from now on, and this is true. */
MUST_CHECK bool token_call_intercept(struct exchange *exchange, bool observed);

/* Starts to refresh an access token that the exchange found due, unless that is under way. */
void token_call_refresh(const struct exchange *exchange, const struct credential *credential);
