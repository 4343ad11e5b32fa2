/* Listeners that a client made, in a network namespace of its own, and lent to the daemon. Whoever
 * comes by one is the loan's sandbox. The crew has them served. */
#pragma once

#include "common/descriptors.h"
#include "common/json.h"
#include "proxyd/deployment.h"

struct loan {
    struct link link; /* in the crew's list while it is served */
    char sandbox[SANDBOX_NAME_SIZE];
    char sandbox_uid[UUID_SIZE];
    struct listener listeners[MOST_DESCRIPTORS];
    size_t count;
};

/* Checks the sockets against `purposes`, an array with "proxy", "transparent" or "dns" for each,
 * and on success takes them over. */
MUST_CHECK bool loan_accept(struct loan *loan, const json_t *purposes, struct descriptors *sockets,
                            struct error *err);

/* What loan_accept would take to make it again. The sockets stay the loan's. */
json_t *loan_describe(const struct loan *loan, struct descriptors *sockets);

void loan_assign(struct loan *loan, const char *sandbox, const char *sandbox_uid);

/* Whether its sandbox is there, and is not another that has taken the name. */
bool loan_is_valid(const struct loan *loan, const struct generation *generation);

/* Closes the sockets, which no worker may still watch. Safe to repeat. */
void loan_close(struct loan *loan);
