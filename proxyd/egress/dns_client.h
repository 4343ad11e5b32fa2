/* A c-ares channel driven by a worker's loop. */
#pragma once

#define CARES_NO_DEPRECATED /* what replaces ares_query is not in the oldest c-ares that we use */
#include <ares.h>

#include "common/settings.h"
#include "proxyd/net/loop.h"

struct dns_client {
    ares_channel ares; /* NULL unless it is open */
    struct loop *loop;
    struct list sockets;
    struct deadline retry;
};

/* Returns c-ares's status. The client must not move while it is open. */
MUST_CHECK int dns_client_open(struct dns_client *client, struct loop *loop,
                               const struct settings *settings);

/* Queries that are pending get their callbacks, with `ares` already NULL. Their status does not
 * tell: c-ares 1.18 reports success for a lookup of which one half has been answered. */
void dns_client_close(struct dns_client *client);

/* Call after starting a query. */
void dns_client_schedule(struct dns_client *client);
