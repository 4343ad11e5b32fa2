/* One key of an etcd cluster, reached through one member at a time. For one thread. */
#pragma once

#include "common/etcd_url.h"
#include "proxyd/control/etcd_gateway.h"

struct etcd {
    char *text; /* that `url` borrows */
    struct etcd_url url;
    json_t *key; /* in base64 */
    const atomic_bool *cancelled;
    size_t member;                /* the one in use, or the next to try */
    struct etcd_gateway *gateway; /* NULL while none is in use */
};

/* What the key held when the cluster was at revision `as_of`. */
struct etcd_entry {
    int64_t as_of;
    int64_t modified; /* the revision that wrote it; 0 if the key is absent */
    struct buf value;
};

/* Dials nothing yet. Close it whatever the result. `cancelled` may be NULL. */
MUST_CHECK bool etcd_open(struct etcd *etcd, const char *url, const atomic_bool *cancelled,
                          struct error *err);
void etcd_close(struct etcd *etcd);

typedef bool etcd_step_fn(struct etcd *etcd, void *context, struct error *err);

/* Runs `step` with each member in turn, for as long as it fails with ERROR_UNAVAILABLE. The member
 * with which it succeeds stays in use. The functions below need one in use. */
MUST_CHECK bool etcd_try_members(struct etcd *etcd, const struct settings *settings,
                                 etcd_step_fn *step, void *context, struct error *err);

/* Hangs up, so that the next member is tried first. */
void etcd_leave_member(struct etcd *etcd);

/* Linearizable, so a member that is cut off from the majority cannot answer. */
MUST_CHECK bool etcd_read(struct etcd *etcd, bool with_value, struct etcd_entry *entry,
                          struct error *err);

/* ERROR_CONFLICT unless the key's `modified` is still that. */
MUST_CHECK bool etcd_replace(struct etcd *etcd, int64_t modified, struct slice value,
                             struct error *err);

/* Watches from the present, which needs no history. Read after it, and nothing is missed. */
MUST_CHECK bool etcd_watch(struct etcd *etcd, struct error *err);

/* Returns once the watch has brought `entry` forward, or at that monotonic time. False if the
 * watch has ended. */
MUST_CHECK bool etcd_follow(struct etcd *etcd, int64_t until, struct etcd_entry *entry,
                            struct error *err);
