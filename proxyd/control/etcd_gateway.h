/* One etcd member's v3 JSON gateway: a connection for calls and another for a watch, both driven
 * by the calling thread. Every request asks the member to refuse it while there is no leader.
 * Whatever another member might not suffer from is ERROR_UNAVAILABLE. */
#pragma once

#include <stdatomic.h>

#include "common/settings.h"

struct etcd_gateway;

/* Dials nothing yet. `origin` is like "https://HOST:PORT". Setting `cancelled`, which may be NULL,
 * fails any wait. */
MUST_CHECK struct etcd_gateway *etcd_gateway_open(const struct settings *settings,
                                                  const char *origin, const atomic_bool *cancelled,
                                                  struct error *err);

/* Takes NULL. */
void etcd_gateway_close(struct etcd_gateway *gateway);

/* `path` is like "kv/range". */
MUST_CHECK json_t *etcd_gateway_call(struct etcd_gateway *gateway, const char *path,
                                     const json_t *request, struct error *err);

/* Starts the one watch, and returns once the member has made it. */
MUST_CHECK bool etcd_gateway_watch(struct etcd_gateway *gateway, const json_t *request,
                                   struct error *err);

/* The watch's next result, or JSON's null if none has come by that monotonic time. NULL if the
 * watch has ended, for whatever reason. */
MUST_CHECK json_t *etcd_gateway_next(struct etcd_gateway *gateway, int64_t until,
                                     struct error *err);
