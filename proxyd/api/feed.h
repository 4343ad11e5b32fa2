/* Deals what happens out to the subscribers of /v1/events, each of which has a bounded queue.
 *
 *   workers ── audit lines ──► intake ──► dealer's thread ──┐
 *   management ── approvals, changes ───────────────────────┴─► queues ──► clients' threads
 *
 * No producer waits for a consumer: what finds no room is counted as lost. A worker only copies
 * its lines, and not even that unless a subscriber needs them. */
#pragma once

#include "proxyd/control/control.h"

enum event_type {
    EVENT_APPROVAL,
    EVENT_DENY,
    EVENT_ALLOW,
    EVENT_CHANGE,
    EVENT_TYPE_COUNT,
};

extern const char *const event_type_names[EVENT_TYPE_COUNT];

struct event_filter {
    bool types[EVENT_TYPE_COUNT];
    const char *sandbox; /* NULL for all. A change that is no one sandbox's passes too. */
};

/* Appends one server-sent event. Its data is ASCII on one line, whatever a guest has put in it. */
void event_append(struct buf *out, const char *name, const json_t *data);

struct feed;
struct subscription;

MUST_CHECK struct feed *feed_start(struct control *control, struct error *err);

/* No subscription may be left. Takes NULL. */
void feed_stop(struct feed *feed);

/* The filter outlives the subscription. ERROR_UNAVAILABLE if there are too many. */
MUST_CHECK struct subscription *feed_subscribe(struct feed *feed, const struct event_filter *filter,
                                               struct error *err);
void feed_unsubscribe(struct subscription *subscription);

/* Readable while there is something to take. */
int feed_descriptor(const struct subscription *subscription);

struct delivery {
    struct buf events;  /* ready to send, and the taker's to free */
    uint64_t lost;      /* at most so many were dropped after those */
    bool approval_held; /* a refusal has named an approval, which a worker may still hold */
};

MUST_CHECK struct delivery feed_take(struct subscription *subscription);
