/* What the files of an exchange share. */
#pragma once

#include "proxyd/egress/claim.h"
#include "proxyd/ingress/exchange.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/reply.h"
#include "proxyd/ingress/supply_wait.h"

/* It lives in its own arena. */
struct exchange {
    struct task release;
    struct link link;
    struct arena arena;
    struct client *client; /* NULL once it is over */
    struct stream guest, upstream;
    struct deadline deadline;

    struct http_head head;  /* as the guest sent it */
    struct fields outgoing; /* its fields with credentials put in */
    struct destination destination;
    bool tls, first;

    /* On the way to an origin. */
    struct lookup lookup;
    struct addresses addresses; /* to be dialled, or the one that is in use */
    struct supply_wait supply_wait;
    struct receipt receipt;
    struct origin *origin;
    struct claim claim;
    bool admitted; /* its record has been made, with the credentials that it is to carry */
    bool allowed;  /* some record says so, and a failure needs one too */
    bool observed; /* only observe mode lets it through */
    unsigned retries;

    /* For exchange_occupy.c */
    bool occupies;                 /* it counts in its client's `upstreams` */
    const struct upstream *shared; /* its connection, if that is HTTP/2; only ever compared */
    struct link sharer;

    /* The request's body, until it has been sent and, while it is small, until it is answered. */
    struct buf held;
    struct fields trailers;
    bool replayable;

    struct scrubber *scrubber; /* NULL if nothing is hidden */
    struct decoding *decoding; /* NULL unless the response's body is being scrubbed */

    bool sent, request_ended, hung_up, responding, response_ended;
    size_t informational_bytes;
    struct audit_result result;
    int64_t started, sent_at;
};

/* exchange_decide.c */
void exchange_decide(struct exchange *self);
void exchange_retry(struct exchange *self);
void exchange_review(struct exchange *self, bool secrets_changed);

/* For one that ends after its name has gone to DNS, since a name can carry data. */
void exchange_record_lookup(struct exchange *self);

/* exchange_secrets.c */
MUST_CHECK enum inject_status exchange_inject(struct exchange *self,
                                              struct inject_outcome *outcome);

/* Has the credential's supply fetched, unless that is under way, and waits in `supply_wait`. */
void exchange_await_secret(struct exchange *self, const struct credential *credential);

/* exchange_scrub.c */

/* After injecting. False when memory has run out. */
MUST_CHECK bool exchange_scrub_prepare(struct exchange *self, const struct hidden_text *hidden);

/* Makes a copy of the origin's head fit for the guest. False, with the exchange over, if not. */
MUST_CHECK bool exchange_scrub_head(struct exchange *self, struct http_head *head);

/* With `decoding`, these lead to exchange_pass_data and exchange_pass_end, now or later. */
MUST_CHECK bool exchange_scrub_data(struct exchange *self, struct slice data);
void exchange_scrub_end(struct exchange *self, const struct fields *trailers);

/* The guest has room. True if the origin is to wait on, until what it has sent is decoded. */
MUST_CHECK bool exchange_scrub_resume(struct exchange *self);

/* Whether the origin has sent all, and some of it is still to be decoded. */
bool exchange_scrub_has_rest(const struct exchange *self);

size_t exchange_scrub_weight(const struct exchange *self);

/* Drops what is held back, and puts the count in `result`. */
void exchange_scrub_stop(struct exchange *self);

/* exchange.c */

/* The response's body as the guest is to get it. False asks for no more until it resumes. */
bool exchange_pass_data(struct exchange *self, struct slice data);
void exchange_pass_end(struct exchange *self, const struct fields *trailers);

void exchange_send(struct exchange *self);

/* Gives up whatever it is waiting for, and any origin's stream. */
void exchange_let_go(struct exchange *self, const struct trouble *trouble);

/* Each ends it. Where the response has begun, the guest sees it break off instead. */
void exchange_reply(struct exchange *self, struct reply *reply);
void exchange_fail(struct exchange *self, const struct trouble *trouble);
void exchange_fail_for_memory(struct exchange *self);

/* exchange_occupy.c */

/* Takes room for `upstream`, or with NULL for a connection that it is about to dial. */
MUST_CHECK bool exchange_occupy(struct exchange *self, const struct upstream *upstream,
                                struct trouble *limit);
void exchange_vacate(struct exchange *self);
