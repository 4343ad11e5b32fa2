#include "proxyd/ingress/forward.h"

#include "common/base64.h"
#include "proxyd/ingress/exchange.h"
#include "proxyd/ingress/h1_guest.h"
#include "proxyd/ingress/opening.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/socks_guest.h"
#include "proxyd/ingress/stranger.h"
#include "proxyd/net/socks.h"

/* The password of Basic credentials, decoded into `scratch`. The user name plays no part. */
static struct slice read_token(struct slice authorization, struct buf *scratch)
{
    struct slice scheme;
    struct slice encoded;
    struct slice user;
    struct slice password = {0};
    if (slice_cut(authorization, ' ', &scheme, &encoded) &&
        slice_equal_fold(scheme, SLICE("basic")) && base64_decode(scratch, slice_trim(encoded)))
        slice_cut(buf_slice(scratch), ':', &user, &password);
    return password;
}

/* False, with the request answered, unless it comes from a sandbox that has room for it. */
static bool admit(const struct request *request)
{
    struct client *client = request->client;
    AUTO_BUF struct buf scratch = {.secret = true};
    struct slice token = read_token(request->head.proxy_authorization, &scratch);
    struct trouble limit;
    struct reply reply;
    enum identity identity = client_identify(client, token, &limit);
    if (identity == IDENTITY_KNOWN && !client->turned_away)
        return true;
    if (identity == IDENTITY_KNOWN) {
        reply = reply_for_trouble(&limit);
    } else if (identity == IDENTITY_REFUSED) {
        stranger_record(client, request->head.authority, stranger_cause(client));
        reply = reply_for_fault(403, stranger_cause(client));
        client->winding_down = true;
    } else if (token.len) {
        stranger_record(client, request->head.authority, STRANGER_WRONG_TOKEN);
        reply = reply_for_fault(407, STRANGER_WRONG_TOKEN);
    } else {
        reply = reply_for_fault(407, "send the sandbox's token as the proxy password");
    }
    reply_answer(&reply, request->stream);
    return false;
}

/* False, with the request answered, if its host is malformed. */
static bool read_destination(const struct request *request, uint16_t default_port,
                             struct destination *destination)
{
    struct error err;
    if (destination_parse(request->head.authority, default_port, destination, &err))
        return true;
    struct ruling ruling = ruling_on(
        request->client, NULL, (struct verdict){.kind = DENY_MALFORMED, .detail = err.message});
    ruling.target = request->head.authority;
    record_ruling(request->client, &ruling, NULL);
    struct reply reply = reply_for_denial(&ruling, reply_wants_json(&request->head));
    reply_answer(&reply, request->stream);
    return false;
}

static void accept_connect(struct client *client)
{
    channel_write(client->channel, SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
}

static void on_request(struct request *request)
{
    static const struct way_in by_connect = {accept_connect, opening_refuse_in_http,
                                             DENY_INSIDE_BY_SETTING};
    const struct http_head *head = &request->head;
    struct destination destination;
    if (!admit(request))
        return;
    if (http_method_is(head, "CONNECT")) {
        if (read_destination(request, 0, &destination))
            opening_start(request->client, &destination, &by_connect, reply_wants_json(head));
    } else if (head->scheme.len) {
        bool tls = slice_equal_fold(head->scheme, SLICE("https"));
        if (read_destination(request, tls ? 443 : 80, &destination))
            exchange_start(request, &destination, tls);
    } else {
        static const char cause[] = "this is a proxy, and the request names no URL; set HTTP_PROXY "
                                    "and HTTPS_PROXY to this address";
        record_denial(request->client, DENY_MALFORMED, cause);
        struct reply reply = reply_for_fault(400, cause);
        request->client->winding_down = true;
        reply_answer(&reply, request->stream);
    }
}

/* No request line starts with a SOCKS version. Version 4 is told that it is not spoken. */
static void choose_protocol(struct phase *phase)
{
    struct client *client = phase->client;
    struct slice input = buf_slice(&client->channel->in);
    int64_t left = client->deadline.due - client->ingress->loop->now;
    if (input.len && (input.ptr[0] == SOCKS_VERSION || input.ptr[0] == SOCKS_VERSION - 1))
        socks_guest_start(client);
    else if (input.len || client->channel->ended || client->winding_down)
        h1_guest_start(client, on_request, NULL);
    else
        return;
    if (client->channel && left > 0) /* timeouts.head runs from the connection's start */
        deadline_set(&client->deadline, left);
}

static void expire_silent(struct phase *phase)
{
    loop_count(phase->client->ingress->loop, COUNT_TIMEOUT_HEAD);
    client_finish(phase->client, true);
}

void forward_start(struct client *client)
{
    static const struct phase_events events = {choose_protocol, expire_silent};
    if (client_enter(client, &events, sizeof(struct phase)))
        deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
}
