/* A worker's DNS for guests, whichever transport a query comes by:
 *
 *     read -> identify -> judge -> record -> look up -> drop addresses -> remember -> reply
 *
 * No byte of a guest's packet goes upstream. The resolver is given the judged name and the type. */
#pragma once

#include "proxyd/ingress/ingress.h"
#include "proxyd/net/shares.h"

/* Zero it and set `ingress`. */
struct dns_service {
    struct ingress *ingress;
    struct list queries;
    struct shares shares;
};

/* Who sent a query, and the way back. */
struct dns_asker {
    struct gate gate;
    struct address source;
    struct address local; /* ours, where the query arrived */

    /* Called once for each query that is not cancelled. An empty reply is silence. */
    void (*deliver)(const struct dns_asker *asker, struct slice reply);

    struct client *client; /* over TCP. The rest is for UDP */
    int fd;
    unsigned interface;
    struct sockaddr_storage peer;
    socklen_t peer_size;
};

struct dns_query;

/* NULL if it has been dealt with already. Otherwise the query lasts until it is delivered. */
struct dns_query *dns_service_ask(struct dns_service *service, const struct dns_asker *asker,
                                  struct slice packet);

/* Takes NULL. */
void dns_query_cancel(struct dns_query *query);

/* Cancels the queries that came by a UDP socket which is about to close. */
void dns_service_forget_socket(struct dns_service *service, int fd);

/* Judges pending queries again. Call it as soon as the generation has changed. */
void dns_service_review(struct dns_service *service);

/* After the clients have been closed. */
void dns_service_close(struct dns_service *service);
