/* Counts what an allowed connection carries to and from its destination, for the records
 * `network_egress_execution`. In a tunnel that is every byte. Of an inspected connection it is the
 * heads, bodies and trailers that were passed on, without TLS or framing. */
#pragma once

#include "audit/record.h"
#include "proxyd/control/judge.h"
#include "proxyd/http/trouble.h"
#include "proxyd/net/loop.h"

struct client;
struct ingress;

/* Zeroed while the client has no allowed destination. */
struct meter {
    struct link unreported; /* listed while it has counts that no record has */
    int64_t started, unreported_since;
    uint64_t sent, received, requests;
    struct rule *rule; /* a reference, or NULL */
    const char *end;   /* why the proxy is ending it, if it is */
    struct address address;
    bool has_address, tunnel;
};

/* A worker's meters that have something to report, in the order in which that falls due. */
struct meters {
    struct list unreported;
    struct deadline next_report;
};

void meters_open(struct ingress *ingress);
void meters_close(struct ingress *ingress);

/* For when audit.progress_interval may have changed. */
void meters_review(struct ingress *ingress);

/* For a connection that has just been recorded as allowed, and whose `destination` is the ruling's.
 * A meter that is running goes on. */
void meter_start(struct client *client, const struct ruling *ruling);

/* Starts a stand-in's meter on its guest's terms. */
void meter_copy(struct client *stand_in, const struct client *guest);

void meter_count(struct client *client, uint64_t sent, uint64_t received);

/* Writes its last record, if it is running. Call it before the client's destination or sandbox
 * changes. `end` yields to the meter's own, and `trouble` may be NULL. */
void meter_stop(struct client *client, const char *end, const struct trouble *trouble);
