/* What passes from one daemon to the next, and its form on the wire. */
#pragma once

#include "proxyd/deployment.h"
#include "proxyd/leases.h"
#include "proxyd/takeover/predecessors.h"
#include "proxyd/takeover/wire.h"

/* The parts of a running daemon that a takeover concerns. */
struct estate {
    struct control *control;
    struct predecessors *predecessors;
    struct crew *crew;
    struct leases *leases;
    int control_socket;
};

/* Sends all of its sockets, and keeps them. The caller has control_hold and leases_hold. */
MUST_CHECK bool estate_offer(const struct estate *estate, int channel, struct error *err);

/* What estate_offer sent. */
struct offer {
    json_t *introduction;
    int control_socket;
    struct deployment *sockets; /* has listeners, and nothing else */
    struct message *others;     /* leases and predecessors, which need a running daemon */
    size_t other_count;
};

/* The caller frees `offer` either way. */
MUST_CHECK bool offer_receive(struct offer *offer, int channel, struct error *err);

/* Gives the leases and the predecessors to `estate`. The caller has control_hold. */
MUST_CHECK bool offer_accept(struct offer *offer, const struct estate *estate, struct error *err);

void offer_free(struct offer *offer);

/* The names that sandboxes have resolved. They go last, once the sender answers no more DNS. */
MUST_CHECK bool estate_send_names(const struct estate *estate, int channel, struct error *err);
MUST_CHECK bool estate_receive_names(const struct estate *estate, int channel, struct error *err);
