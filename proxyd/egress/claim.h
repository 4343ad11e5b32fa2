/* A request's wait for a connection that the pool did not have. Where the origin may speak HTTP/2,
 * one claim dials and the rest wait to share what it finds. */
#pragma once

#include "proxyd/egress/dialer.h"
#include "proxyd/egress/pool.h"

struct claim {
    /* The caller's. `addresses` have passed policy, and last until the claim ends. */
    const struct addresses *addresses;
    bool needs_http2; /* the request may be sent again only if the origin speaks it */
    bool (*may_dial)(struct claim *claim, struct trouble *limit);
    /* Called once, never from inside claim_start. The callee opens a stream at once. */
    void (*done)(struct claim *claim, struct upstream *upstream, const struct trouble *trouble);

    struct link link;
    struct origin *origin;
    struct dial *dial;
    bool holds; /* others are waiting for its dial */
};

/* The caller is a user of `origin` until the claim ends. */
void claim_start(struct claim *claim, struct origin *origin);

/* Does nothing if it has ended or was zeroed and never started. */
void claim_cancel(struct claim *claim);

/* Between these, the origin's claims wait for a connection that is about to have room. */
void claims_hold(struct origin *origin);
void claims_release(struct origin *origin);

/* For when that connection fails: they would only fail in turn, each after the same wait. */
void claims_fail(struct origin *origin, const struct trouble *trouble);
