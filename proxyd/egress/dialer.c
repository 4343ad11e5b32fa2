#include "proxyd/egress/dialer.h"

#include <errno.h>
#include <stdlib.h>

#include "proxyd/control/route.h"
#include "proxyd/egress/detour.h"
#include "proxyd/net/tls.h"

#define STAGGER (250 * MILLISECOND)

struct dial {
    struct task task;
    struct egress *egress;
    struct dial_request request;
    struct deadline deadline, stagger;
    struct channel *attempts[MOST_ADDRESSES]; /* by address */
    size_t started;
    int64_t step_began;     /* connecting, and then the handshake */
    struct detour *detour;  /* in their place, behind a parent proxy */
    int error;              /* of the attempt that tells most */
    struct channel *winner; /* set while its handshake runs */
    struct address address; /* the winner's */
};

static void close_attempts(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        channel_close(dial->attempts[i]);
        dial->attempts[i] = NULL;
    }
    deadline_stop(&dial->stagger);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    close_attempts(dial);
    detour_cancel(dial->detour);
    channel_close(dial->winner);
    deadline_stop(&dial->deadline);
    loop_free_later(dial->egress->loop, &dial->task.link);
}

static void fail(struct dial *dial, enum trouble_kind kind, const char *what, const char *cause)
{
    char text[DESTINATION_TEXT_SIZE];
    destination_format(dial->request.destination, text);
    struct trouble trouble = trouble_of(kind, "%s (%s): %s", what, cause, text);
    if (kind == TROUBLE_TLS && channel_had_no_protocol(dial->winner))
        trouble.retry = RETRY_OVER_HTTP2;
    dial_cancel(dial);
    dial->request.done(dial->request.context, NULL, NULL, &trouble);
}

static void succeed(struct dial *dial)
{
    struct channel *channel = dial->winner;
    if (dial->request.tls && !dial->request.to_parent)
        loop_time(dial->egress->loop, LATENCY_HANDSHAKE, dial->step_began);
    dial->winner = NULL;
    dial_cancel(dial);
    channel_own(channel, NULL, NULL);
    dial->request.done(dial->request.context, channel, &dial->address, NULL);
}

static void on_handshake(void *owner)
{
    struct dial *dial = owner;
    const struct channel *channel = dial->winner;
    long verified = SSL_get_verify_result(channel_ssl(channel));
    bool untrusted = verified == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                     verified == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
                     verified == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
    if (verified != X509_V_OK)
        fail(dial, TROUBLE_CERTIFICATE,
             untrusted ? "bad certificate, from no root of the system or upstream.ca_file"
                       : "bad certificate",
             X509_verify_cert_error_string(verified));
    else if (!channel->establishing)
        succeed(dial);
    else if (channel->ended)
        fail(dial, TROUBLE_TLS, "the TLS handshake failed", channel_cause(channel));
}

static void secure(struct dial *dial)
{
    const struct dial_request *request = &dial->request;
    if (!request->to_parent)
        loop_time(dial->egress->loop, LATENCY_CONNECT, dial->step_began);
    dial->step_began = dial->egress->loop->now;
    if (!request->tls) {
        succeed(dial);
        return;
    }
    channel_own(dial->winner, on_handshake, dial);
    SSL *ssl = tls_connect(dial->egress->tls, &request->destination->host, request->offer_http2,
                           request->session);
    if (!channel_start_tls(dial->winner, ssl))
        fail(dial, TROUBLE_INTERNAL, "cannot start TLS", strerror(ENOMEM));
}

static void win(struct dial *dial, size_t index)
{
    dial->winner = dial->attempts[index];
    dial->address = dial->request.addresses.items[index];
    dial->attempts[index] = NULL;
    close_attempts(dial);
    secure(dial);
}

static void on_detoured(void *context, struct channel *channel, const struct address *address,
                        const struct trouble *trouble)
{
    struct dial *dial = context;
    dial->detour = NULL;
    if (trouble) {
        dial_cancel(dial);
        dial->request.done(dial->request.context, NULL, NULL, trouble);
        return;
    }
    dial->winner = channel;
    dial->address = *address;
    secure(dial);
}

static void note_error(struct dial *dial, int error)
{
    /* "No IPv6 here" should not hide that the IPv4 address refused. */
    if (dial->error != ECONNREFUSED)
        dial->error = error;
}

static enum trouble_kind kind_of(int error)
{
    switch (error) {
    case ECONNREFUSED:
    case ECONNRESET:
        return TROUBLE_REFUSED;
    case ETIMEDOUT:
        return TROUBLE_CONNECT_TIMEOUT;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
        return TROUBLE_INTERNAL;
    default:
        return TROUBLE_UNROUTABLE;
    }
}

static void on_attempt(void *owner);

static void start_next(struct dial *dial)
{
    const struct dial_request *request = &dial->request;
    while (dial->started < request->addresses.count) {
        size_t index = dial->started++;
        const struct endpoint endpoint = {.address = request->addresses.items[index],
                                          .port = request->destination->port};
        dial->attempts[index] = channel_connect(dial->egress->loop, &endpoint);
        if (dial->attempts[index]) {
            channel_own(dial->attempts[index], on_attempt, dial);
            if (dial->started < request->addresses.count)
                deadline_set(&dial->stagger, STAGGER);
            return;
        }
        note_error(dial, errno);
    }
    for (size_t i = 0; i < dial->started; i++) {
        if (dial->attempts[i])
            return;
    }
    fail(dial, kind_of(dial->error), "cannot connect",
         dial->error == ECONNREFUSED ? "connection refused" : strerror(dial->error));
}

static void on_attempt(void *owner)
{
    struct dial *dial = owner;
    bool failed = false;
    for (size_t i = 0; i < dial->started; i++) {
        struct channel *attempt = dial->attempts[i];
        if (!attempt || attempt->establishing)
            continue;
        if (!attempt->error) {
            win(dial, i);
            return;
        }
        note_error(dial, attempt->error);
        channel_close(attempt);
        dial->attempts[i] = NULL;
        failed = true;
    }
    if (failed)
        start_next(dial);
}

static void on_start(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, task);
    struct dial_request request = dial->request;
    const struct parent *parent =
        request.to_parent ? NULL : route_parent(dial->egress->settings, &request.destination->host);
    request.done = on_detoured;
    request.context = dial;
    if (!parent)
        start_next(dial);
    else if (!(dial->detour = detour_start(dial->egress, parent, &request)))
        fail(dial, TROUBLE_INTERNAL, "cannot connect", strerror(ENOMEM));
}

static void on_stagger(struct deadline *deadline)
{
    start_next(CONTAINER_OF(deadline, struct dial, stagger));
}

static void on_deadline(struct deadline *deadline)
{
    struct dial *dial = CONTAINER_OF(deadline, struct dial, deadline);
    loop_count(dial->egress->loop, COUNT_TIMEOUT_CONNECT);
    if (dial->detour) {
        detour_expire(dial->detour);
        return;
    }
    fail(dial, TROUBLE_CONNECT_TIMEOUT,
         dial->winner ? "the TLS handshake failed" : "cannot connect",
         "no answer within timeouts.connect");
}

struct dial *dial_start(struct egress *egress, const struct dial_request *request)
{
    struct dial *dial = calloc(1, sizeof *dial);
    if (!dial)
        return NULL;
    dial->egress = egress;
    dial->request = *request;
    dial->task.run = on_start;
    dial->step_began = egress->loop->now;
    deadline_init(&dial->stagger, egress->loop, on_stagger);
    deadline_init(&dial->deadline, egress->loop, on_deadline);
    deadline_set(&dial->deadline, egress->settings->timeouts_connect);
    loop_defer(egress->loop, &dial->task);
    if (!request->to_parent)
        loop_count(egress->loop, COUNT_DIALS);
    return dial;
}
