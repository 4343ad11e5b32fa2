/* A guest's connection. It goes through phases, each a file of its own:
 *
 *     forward and then h1_guest (to the proxy) or socks_guest; or redirect
 *         -> opening -> tunnel
 *                    -> inspection -> h1_guest or h2_guest (to one destination)
 *
 * The client owns its channel and its phase, and passes events on to the phase. */
#pragma once

#include "proxyd/control/judge.h"
#include "proxyd/control/sandbox.h"
#include "proxyd/ingress/ingress.h"

/* While the daemon drains, a connection that has just been made gets this long to ask. */
#define FIRST_REQUEST_GRACE SECOND

struct phase;

struct phase_events {
    void (*advance)(struct phase *phase); /* the channel has changed, or the client winds down */
    void (*expire)(struct phase *phase);  /* the client's deadline has passed */
    void (*review)(struct phase *phase);  /* there is a new generation; may be NULL */
    void (*leave)(struct phase *phase);   /* release all but the phase's own memory; may be NULL */
    size_t (*weigh)(struct phase *phase); /* the bytes that it holds in buffers; may be NULL */
};

/* The first member of each phase. */
struct phase {
    struct link garbage;
    const struct phase_events *events;
    struct client *client; /* NULL once the phase is over */
};

struct client {
    struct link link;
    struct ingress *ingress;
    struct channel *channel;
    struct phase *phase;
    struct deadline deadline;
    char id[UUID_SIZE];

    /* Who it is. Until it is `identified`, `sandbox` is only a guess, or NULL. */
    const struct sandbox *sandbox;
    struct tab *tab; /* see tab_of */
    struct address source;
    struct gate gate;
    bool has_source, identified, gave_token;

    /* What it takes of its sandbox's share. */
    struct quota *quota;
    struct link newcomer;   /* listed while that is the share of the unidentified */
    size_t upstreams;       /* the connections to origins that its requests occupy */
    struct list sharers;    /* those of its exchanges that go to an origin over HTTP/2 */
    size_t weight, charged; /* see budget.h */
    bool turned_away;       /* its sandbox had no room, so it still counts where it did before */

    /* Where it goes. Until it is `bound`, each request names its own, and this is the last one. */
    struct destination destination;
    bool bound;
    enum {
        RECORDED_NOTHING,
        RECORDED_ALLOW,
        RECORDED_DENIAL, /* which the first request inside has still to be told of */
    } recorded;
    struct meter meter;
    char *server_name; /* the SNI, where it is not the destination's name */

    bool winding_down; /* it takes no further request */

    bool stands_in;        /* it has no channel; see client_stand_in */
    struct errand *errand; /* a stand-in's */
};

/* Takes over an accepted socket, with no phase yet. `source` is NULL on a Unix socket.
 * NULL if it was turned away. */
MUST_CHECK struct client *client_accept(struct ingress *ingress, int fd,
                                        const struct address *source, const struct gate *gate);

/* A client of the same sandbox with no socket, for a request that must outlive the guest's
 * connection. It counts as a connection, so draining waits for it, and if it is `limited` it is
 * refused as one would be. Its phase needs no `advance`. */
MUST_CHECK struct client *client_stand_in(const struct client *guest, bool limited,
                                          struct trouble *limit);

/* Settles who it is, given the password that it has sent. If that sandbox has no room for it,
 * it is `turned_away` and `limit` says why. */
MUST_CHECK enum identity client_identify(struct client *client, struct slice token,
                                         struct trouble *limit);

/* A connection has room for one to an origin. Each further one, which only HTTP/2 can ask for,
 * counts as another connection of the sandbox. */
MUST_CHECK bool client_take_upstream(struct client *client, struct trouble *limit);
void client_give_upstream(struct client *client);

/* Ends the current phase and begins a zeroed one of `size` bytes, which advances at the end of the
 * turn. When memory has run out it is NULL, and the client is gone. */
MUST_CHECK void *client_enter(struct client *client, const struct phase_events *events,
                              size_t size);

static inline struct question client_question(const struct client *client,
                                              const struct destination *destination)
{
    return (struct question){client->sandbox->name, destination, PROTOCOL_TCP, clock_wall()};
}

void client_review_identity(struct client *client);
void client_review(struct client *client);
void client_wind_down(struct client *client);

/* Sends what is queued, then closes. Unless the end is `clean`, TLS gets no close_notify. */
void client_finish(struct client *client, bool clean);

/* Each ends it now. The memory lasts until the end of the turn. */
void client_close(struct client *client);
void client_reset(struct client *client);

/* What to tell the requests that are under way when the connection ends. */
struct trouble client_parting(const struct client *client);
