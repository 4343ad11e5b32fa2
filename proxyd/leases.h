/* A lease is a control connection that has lent the daemon its listeners, as `policyctl run` does.
 * When the connection ends, for whatever reason, the listeners close and a sandbox that was made
 * for them is removed. One thread watches all leases. Any thread may call. */
#pragma once

#include "common/descriptors.h"
#include "proxyd/crew.h"

struct leases;

/* Removes the temporary sandboxes that a crash left. There must be no lease yet. */
void leases_remove_leftovers(struct control *control);

MUST_CHECK struct leases *leases_start(struct control *control, struct crew *crew,
                                       struct error *err);

/* A request for "leases.open". */
struct lease_request {
    const json_t *body;
    struct descriptors *sockets;
    int connection; /* the lease keeps a copy of its own */
    uid_t caller;
};

/* Returns the answer to send. ERROR_UNAVAILABLE if the daemon is stopping. */
MUST_CHECK json_t *leases_open(struct leases *leases, const struct lease_request *request,
                               struct error *err);

/* True if there has been no lease for `linger`. None is granted after that. */
bool leases_retire(struct leases *leases, int64_t linger);

/* A lease as it passes to another daemon. */
struct lease_deed {
    json_t *terms;
    int connection; /* the lease keeps a copy of its own */
    struct descriptors *sockets;
};

/* After a failure the caller must yield them all. */
MUST_CHECK bool leases_adopt(struct leases *leases, const struct lease_deed *deed,
                             struct error *err);

/* Meanwhile none begins or ends. Take it before control_hold. The next two need it. */
void leases_hold(struct leases *leases);
void leases_release(struct leases *leases);

typedef bool lease_fn(void *context, const struct lease_deed *deed, struct error *err);
MUST_CHECK bool leases_each(struct leases *leases, lease_fn *visit, void *context,
                            struct error *err);

/* Another daemon serves them: closes this one's copies, removes no sandbox, and grants no more. */
void leases_yield(struct leases *leases);

/* Ends every lease. No other call may be running. Takes NULL. */
void leases_stop(struct leases *leases);
