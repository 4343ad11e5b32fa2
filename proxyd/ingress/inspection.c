#include "proxyd/ingress/inspection.h"

#include <stdio.h>

#include "common/log.h"
#include "mitm-ca/leaf.h"
#include "proxyd/http/h1_head.h"
#include "proxyd/ingress/exchange.h"
#include "proxyd/ingress/greeting.h"
#include "proxyd/ingress/h1_guest.h"
#include "proxyd/ingress/h2_guest.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/net/tls.h"

struct inspection {
    struct phase phase;
    struct hello_reader hello;
};

static X509 *get_leaf(struct client *client, const char *name, struct trouble *trouble)
{
    struct ingress *ingress = client->ingress;
    const struct settings *settings = ingress->settings;
    int64_t now = clock_wall();
    X509 *leaf = leaf_cache_find(ingress->leaves, name, now);
    if (leaf)
        return leaf;
    if (!quota_take_leaf(ingress->quotas, client->quota, settings->limits_leaves_per_second,
                         ingress->loop->now)) {
        loop_count(ingress->loop, COUNT_LIMIT_LEAVES);
        *trouble = trouble_of(TROUBLE_LIMIT, "this sandbox has reached limits.leaves_per_second");
        return NULL;
    }
    struct error err;
    leaf = leaf_cache_mint(ingress->leaves, name, now, settings->ca_leaf_backdate, &err);
    if (leaf) {
        loop_count(ingress->loop, COUNT_LEAVES);
    } else {
        log_error("%s", err.message);
        *trouble =
            trouble_of(TROUBLE_INTERNAL, "no certificate could be made; see the proxy's log");
    }
    return leaf;
}

bool inspection_prepare(struct client *client, struct trouble *trouble)
{
    return get_leaf(client, host_as_asked(&client->destination.host), trouble) != NULL;
}

/* Ends it with a record, unless its denial is on record already. */
static void cut(struct client *client, enum deny_kind kind, const char *detail)
{
    if (client->recorded != RECORDED_DENIAL)
        record_denial(client, kind, detail);
    client_reset(client);
}

static void review_connection(struct client *client)
{
    const struct question question = client_question(client, &client->destination);
    struct verdict verdict = authorize_connection(client->ingress->generation->snapshot, &question);
    if (verdict.allowed || client->recorded != RECORDED_ALLOW)
        return;
    const struct ruling ruling = ruling_on(client, &client->destination, verdict);
    record_ruling(client, &ruling, NULL);
    client_reset(client);
}

static void on_request(struct request *request)
{
    const struct client *client = request->client;
    exchange_start(request, &client->destination, channel_ssl(client->channel) != NULL);
}

/* A guest that did not settle it by ALPN may still know that the origin speaks HTTP/2. */
static void start_http(struct client *client)
{
    const SSL *ssl = channel_ssl(client->channel);
    if ((ssl && tls_chose(ssl, "h2")) ||
        slice_starts_with(buf_slice(&client->channel->in), SLICE("PRI * HTTP/")))
        h2_guest_start(client, on_request, review_connection);
    else
        h1_guest_start(client, on_request, review_connection);
}

/* Under another SNI the leaf is for that name, so that the guest can read why it is refused. */
static void start_tls(struct client *client)
{
    const struct ingress *ingress = client->ingress;
    const char *name =
        client->server_name ? client->server_name : host_as_asked(&client->destination.host);
    if (client->server_name && client->recorded == RECORDED_ALLOW) {
        greeting_record_mismatch(client, (struct verdict){0});
        client->recorded = RECORDED_DENIAL;
    }
    struct trouble trouble;
    X509 *leaf = get_leaf(client, name, &trouble);
    if (!leaf)
        cut(client, DENY_ERROR, trouble.cause);
    else if (!channel_start_tls(client->channel, tls_accept(ingress->tls, name, leaf,
                                                            ca_chain(ingress->generation->ca),
                                                            ca_leaf_key(ingress->generation->ca))))
        cut(client, DENY_ERROR, "the proxy is out of memory");
}

static void refuse_other_protocol(struct client *client)
{
    if (buf_len(&client->channel->in) == 0)
        client_finish(client, true);
    else
        cut(client, DENY_UNINSPECTABLE,
            "this destination has HTTP rules or a secret, and the traffic is not HTTP");
}

static void read_cleartext(struct inspection *self)
{
    struct client *client = self->phase.client;
    switch (greeting_read(client, &self->hello, true)) {
    case GREETING_TLS:
        start_tls(client);
        break;
    case GREETING_HTTP:
        start_http(client);
        break;
    case GREETING_OTHER:
        refuse_other_protocol(client);
        break;
    case GREETING_UNFINISHED:
    case GREETING_REFUSED:
        break;
    }
}

static void fail_handshake(struct client *client)
{
    char detail[256];
    (void)snprintf(detail, sizeof detail,
                   "the guest's TLS handshake failed (%s); it must trust the proxy's CA",
                   channel_cause(client->channel));
    loop_count(client->ingress->loop, COUNT_MALFORMED);
    if (client->recorded != RECORDED_DENIAL)
        record_denial(client, DENY_UNINSPECTABLE, detail);
    client_finish(client, false); /* our alert is still queued */
}

static void read_decrypted(struct client *client)
{
    const struct channel *channel = client->channel;
    if (channel->establishing) {
        if (channel->ended)
            fail_handshake(client);
        return;
    }
    enum h1_result http = h1_sniff_request(buf_slice(&channel->in));
    if (http == H1_DONE || tls_chose(channel_ssl(channel), "h2"))
        start_http(client);
    else if (http == H1_BAD || channel->ended)
        refuse_other_protocol(client);
}

static void advance(struct phase *phase)
{
    struct client *client = phase->client;
    const struct channel *channel = client->channel;
    if (channel_ssl(channel))
        read_decrypted(client);
    else
        read_cleartext((struct inspection *)phase);
    if (phase->client && client->ingress->draining)
        deadline_set(&client->deadline, FIRST_REQUEST_GRACE);
}

static void expire(struct phase *phase)
{
    struct client *client = phase->client;
    const struct channel *channel = client->channel;
    if (channel->establishing || buf_len(&channel->in)) {
        greeting_expire(client);
        return;
    }
    loop_count(client->ingress->loop, COUNT_TIMEOUT_HEAD);
    if (channel_ssl(channel))
        client_finish(client, true); /* a connection made ahead of need */
    else
        cut(client, DENY_UNINSPECTABLE,
            "this destination has HTTP rules or a secret, and the guest sent nothing");
}

static void review(struct phase *phase)
{
    review_connection(phase->client);
}

void inspection_start(struct client *client)
{
    static const struct phase_events events = {advance, expire, review};
    if (!client_enter(client, &events, sizeof(struct inspection)))
        return;
    channel_pause(client->channel, false);
    deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
}
