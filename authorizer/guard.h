/* Tells which addresses are internal, and so need more than an ordinary allow. A guard never
 * changes. */
#pragma once

#include "authorizer/snapshot.h"

struct guard;

/* How an address can be reached, from the easiest to the hardest. */
enum guard_access {
    GUARD_OPEN,     /* by any allow: it is public, or exempt */
    GUARD_PRIVATE,  /* by an allow with `private`, or as the next */
    GUARD_LITERAL,  /* as a literal under an address or CIDR allow; loopback also as localhost */
    GUARD_METADATA, /* as a literal, under an allow for exactly that address */
    GUARD_LISTENER, /* never: it is one of our own listeners */
};

struct guard_finding {
    enum guard_access access;
    const char *detail; /* what kind of address it is; NULL if it is open */
};

MUST_CHECK struct guard *guard_new(const struct snapshot_options *options);
struct guard *guard_ref(struct guard *guard);
void guard_unref(struct guard *guard);

struct guard_finding guard_examine(const struct guard *guard, const struct address *address,
                                   uint16_t port);

/* The IPv4 address inside a NAT64 or 6to4 one. */
MUST_CHECK bool guard_embedded_ipv4(const struct address *address, struct address *ipv4);

/* The address that a destination stands for with no lookup: a literal's own, or 127.0.0.1 for
 * localhost. NULL for any other name. */
const struct address *guard_known_address(const struct host *host);
