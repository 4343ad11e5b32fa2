/* Limits that hold across all workers: connections in all, and each sandbox's connections, memory
 * and new leaves. */
#pragma once

#include <pthread.h>

#include "common/table.h"

/* Zero it and initialise the lock. */
struct quotas {
    pthread_mutex_t lock;
    struct table by_uid;
    size_t connections;
};

struct quota_limits {
    size_t connections;
    size_t sandbox_connections; /* 0 for half of what the others leave */
    size_t newcomers;           /* unidentified clients that a worker always has room for */
};

/* One sandbox's share. */
struct quota;

enum quota_result {
    QUOTA_NO_MEMORY,
    QUOTA_ALL_FULL,
    QUOTA_SANDBOX_FULL,
    QUOTA_TAKEN,
};

/* Counts a connection. Clients that are not yet known to be a sandbox share the uid "".
 * If `*quota` is set, the connection moves from there, or stays there if it is refused. */
MUST_CHECK enum quota_result quota_take(struct quotas *quotas, const char *uid,
                                        const struct quota_limits *limits, struct quota **quota);

/* Accepts NULL. */
void quota_give(struct quotas *quotas, struct quota *quota);

/* Changes a part of the sandbox's memory from `before` bytes to `after`, and returns the whole. */
size_t quota_charge(struct quota *quota, size_t before, size_t after);

/* Whether the sandbox may have another leaf minted now. */
MUST_CHECK bool quota_take_leaf(struct quotas *quotas, struct quota *quota, uint64_t per_second,
                                int64_t now);

size_t quotas_connections(struct quotas *quotas);

/* Forgets the sandboxes that have no connection and have had no leaf this second. */
void quotas_sweep(struct quotas *quotas, int64_t now);
void quotas_free(struct quotas *quotas);
