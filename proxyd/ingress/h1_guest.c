#include "proxyd/ingress/h1_guest.h"

#include "proxyd/http/h1_write.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/reply.h"
#include "proxyd/net/h1_wire.h"

struct h1_guest {
    struct phase phase;
    request_handler *handler;
    void (*review)(struct client *client);
    struct h1_wire wire;
    struct h1_head_reader reader;
    bool used; /* it has had a request */

    struct {
        enum {
            GUEST_IDLE,
            GUEST_READING_HEAD,
            GUEST_SERVING,
            GUEST_ANSWERED, /* what is left of the request is read and dropped */
            GUEST_ABORTED,
        } state;
        bool keep_alive, asked_head;
        bool awaits_continue; /* it may never send the body that it has announced */
        bool awaits_upgrade;  /* the response decides what its next bytes are */
        bool responding, hung_up;
        bool must_reset; /* an ordinary close would pass for the end of the response */
    } current;
};

static struct h1_guest *guest_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h1_guest, wire.stream);
}

static void refuse(struct h1_guest *self, struct h1_fault fault)
{
    struct client *client = self->phase.client;
    loop_count(client->ingress->loop, counter_for_fault(fault.status));
    record_denial(client, DENY_MALFORMED, fault.cause);
    struct trouble trouble = trouble_of(TROUBLE_BAD_REQUEST, "%s", fault.cause);
    stream_close(&self->wire.stream, &trouble);
    if (!self->current.responding) {
        struct reply reply = reply_for_fault(fault.status, fault.cause);
        reply_write_last(&reply, channel_output(client->channel));
    }
    if (self->current.must_reset && !self->wire.sent)
        client_reset(client);
    else
        client_finish(client, !self->current.responding || self->wire.sent);
}

static void serve(struct h1_guest *self, struct request *request)
{
    const struct http_head *head = &request->head;
    self->current.state = GUEST_SERVING;
    /* RFC 9112 §9.3: not as a proxy, to a client that may itself be an old one. */
    self->current.keep_alive =
        self->reader.keep_alive && (request->client->bound || !self->reader.http_1_0);
    self->current.asked_head = http_method_is(head, "HEAD");
    self->current.awaits_upgrade = head->websocket;
    self->current.awaits_continue =
        head->body != HTTP_BODY_NONE &&
        fields_have_token(&head->fields, SLICE("expect"), SLICE("100-continue"));
    if (!self->used && head->body != HTTP_BODY_NONE)
        channel_acknowledge(self->wire.channel);
    self->wire.body = h1_body_start(head, &self->reader);
    self->used = true;
    deadline_clear(&request->client->deadline);
    self->handler(request);
}

static void read_head(struct h1_guest *self)
{
    struct client *client = self->phase.client;
    struct buf *in = &client->channel->in;
    const struct http_limits limits = http_limits_of(client->ingress->settings);
    struct request request = {.client = client, .stream = &self->wire.stream, .first = !self->used};
    enum h1_result result =
        h1_read_request(&self->reader, buf_slice(in), &limits, &request.arena, &request.head);
    if (result == H1_DONE) {
        buf_consume(in, self->reader.length);
        serve(self, &request);
    } else if (result == H1_BAD) {
        refuse(self, self->reader.fault);
    } else if (client->channel->ended) {
        refuse(self, (struct h1_fault){400, "the connection closed in the middle of the head"});
    } else {
        channel_acknowledge(client->channel); /* Nagle's algorithm may be holding the rest */
    }
    arena_release(&request.arena);
}

static void await_request(struct h1_guest *self)
{
    struct client *client = self->phase.client;
    struct channel *channel = client->channel;
    /* A guest that sends requests and reads no response must not make us buffer them all. */
    bool congested = channel_is_congested(channel);
    channel_pause(channel, congested);
    if (congested)
        return;
    while (slice_starts_with(buf_slice(&channel->in), SLICE("\r\n"))) /* RFC 9112 §2.2 */
        buf_consume(&channel->in, 2);
    if (buf_len(&channel->in) && !slice_equal(buf_slice(&channel->in), SLICE("\r"))) {
        self->current.state = GUEST_READING_HEAD;
        if (self->used)
            deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
    } else if (channel->ended || (client->winding_down && self->used)) {
        client_finish(client, true);
    } else if (client->ingress->draining) {
        deadline_set(&client->deadline, FIRST_REQUEST_GRACE);
    }
}

static void read_body(struct h1_guest *self)
{
    struct client *client = self->phase.client;
    const struct http_limits limits = http_limits_of(client->ingress->settings);
    struct h1_fault fault;
    if (h1_wire_read_body(&self->wire, &limits, &fault) != H1_BAD)
        return;
    if (fault.status)
        refuse(self, fault);
    else if (self->wire.sent)
        client_finish(client, true);
    else
        client_reset(client);
}

/* The request is whole. Reading goes on, to notice a guest that leaves. */
static void await_response(struct h1_guest *self)
{
    struct channel *channel = self->wire.channel;
    channel_pause(channel, buf_len(&channel->in) > 0);
    if (channel->error) {
        client_reset(self->phase.client);
    } else if (channel->ended && !buf_len(&channel->in) && !self->current.hung_up &&
               self->wire.output != H1_OUTPUT_UPGRADED) {
        self->current.hung_up = true;
        stream_send_hang_up(&self->wire.stream);
    }
}

static void finish_request(struct h1_guest *self)
{
    struct client *client = self->phase.client;
    const struct settings *settings = client->ingress->settings;
    if (!self->wire.ended && !self->current.awaits_continue &&
        self->wire.output != H1_OUTPUT_UPGRADED && !client->ingress->draining) {
        /* Many clients read no response until they have sent all of their body. */
        deadline_set(&client->deadline, settings->timeouts_head);
    } else if (!self->wire.ended || !self->current.keep_alive) {
        client_finish(client, true);
    } else {
        memset(&self->current, 0, sizeof self->current);
        self->reader = (struct h1_head_reader){0};
        self->wire = (struct h1_wire){.stream = self->wire.stream, .channel = client->channel};
        deadline_set(&client->deadline, settings->timeouts_idle);
    }
}

static void abort_response(struct h1_guest *self)
{
    if (!self->current.must_reset)
        client_finish(self->phase.client, false);
    else if (channel_is_flushed(self->wire.channel))
        client_reset(self->phase.client);
}

static void step(struct h1_guest *self)
{
    switch (self->current.state) {
    case GUEST_IDLE:
        await_request(self);
        break;
    case GUEST_READING_HEAD:
        read_head(self);
        break;
    case GUEST_SERVING:
    case GUEST_ANSWERED:
        if (!self->wire.ended && !self->current.awaits_upgrade)
            read_body(self);
        if (self->phase.client && self->current.state == GUEST_ANSWERED)
            finish_request(self);
        else if (self->phase.client && (self->wire.ended || self->current.awaits_upgrade))
            await_response(self);
        break;
    case GUEST_ABORTED:
        abort_response(self);
        break;
    }
}

static void advance(struct phase *phase)
{
    struct h1_guest *self = (struct h1_guest *)phase;
    if (self->wire.channel->write_failed) {
        client_reset(phase->client);
        return;
    }
    h1_wire_check_drained(&self->wire);
    for (int before = -1; phase->client && before != (int)self->current.state;) {
        before = (int)self->current.state;
        step(self);
    }
}

static void expire(struct phase *phase)
{
    struct h1_guest *self = (struct h1_guest *)phase;
    struct client *client = phase->client;
    if (self->current.state == GUEST_READING_HEAD) {
        refuse(self, (struct h1_fault){408, "the head did not come within timeouts.head"});
        return;
    }
    loop_count(client->ingress->loop, self->used ? COUNT_TIMEOUT_IDLE : COUNT_TIMEOUT_HEAD);
    if (channel_is_flushed(client->channel))
        client_finish(client, true);
    else
        client_reset(client);
}

static void review(struct phase *phase)
{
    const struct h1_guest *self = (struct h1_guest *)phase;
    if (self->review)
        self->review(phase->client);
}

static void leave(struct phase *phase)
{
    struct h1_guest *self = (struct h1_guest *)phase;
    if (!self->wire.stream.peer)
        return;
    struct trouble trouble = client_parting(phase->client);
    stream_close(&self->wire.stream, &trouble);
}

/* Chooses how the body is framed, and whether the connection can go on after it. */
static struct h1_hop frame_response(struct h1_guest *self, const struct http_head *head)
{
    bool streamed = head->body == HTTP_BODY_STREAMED && !self->current.asked_head;
    /* An origin's close is passed on as a close, so the guest judges its honesty as it would. */
    bool until_close = streamed && (head->until_close || self->reader.http_1_0);
    self->current.must_reset = until_close && !channel_ssl(self->wire.channel);
    if (until_close || head->websocket || self->phase.client->winding_down ||
        (self->current.awaits_continue && !self->wire.ended))
        self->current.keep_alive = false;
    self->wire.output = self->current.asked_head || head->body == HTTP_BODY_NONE ? H1_OUTPUT_NONE
                        : streamed && !until_close                               ? H1_OUTPUT_CHUNKED
                                                                                 : H1_OUTPUT_PLAIN;
    return (struct h1_hop){
        .has_body = http_response_has_body(head->status,
                                           self->current.asked_head ? SLICE("HEAD") : SLICE("GET")),
        .chunked = self->wire.output == H1_OUTPUT_CHUNKED,
        .close = !self->current.keep_alive,
        .keep_alive = self->reader.http_1_0,
    };
}

static void on_head(struct stream *stream, const struct http_head *head)
{
    struct h1_guest *self = guest_of(stream);
    struct channel *channel = self->wire.channel;
    if (http_is_informational(head)) {
        self->current.awaits_continue &= head->status != 100;
        if (!self->reader.http_1_0) /* RFC 9110 §15.2 */
            h1_write_response(channel_output(channel), head, (struct h1_hop){0});
        return;
    }
    self->current.responding = true;
    h1_write_response(channel_output(channel), head, frame_response(self, head));
    if (head->websocket)
        h1_wire_upgrade(&self->wire);
    if (self->current.awaits_upgrade)
        channel_poke(channel);
    self->current.awaits_upgrade = false;
}

/* The guest may be waiting for the close before it sends, or gives up, the rest of its request. */
static void on_end(struct stream *stream, const struct fields *trailers)
{
    h1_wire_end(stream, trailers);
    if (!guest_of(stream)->current.keep_alive)
        channel_shut(guest_of(stream)->wire.channel, true);
}

static void on_close(struct stream *stream, const struct trouble *trouble)
{
    struct h1_guest *self = guest_of(stream);
    struct client *client = self->phase.client;
    bool whole = self->wire.sent && !(trouble && self->wire.output == H1_OUTPUT_UPGRADED);
    self->current.state = whole ? GUEST_ANSWERED : GUEST_ABORTED;
    /* The guest is told of a reset by a reset. */
    self->current.must_reset |= trouble && trouble->kind != TROUBLE_INCOMPLETE;
    deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
    channel_poke(client->channel);
}

void h1_guest_start(struct client *client, request_handler *handler,
                    void (*review_connection)(struct client *client))
{
    static const struct phase_events phase_events = {advance, expire, review, leave};
    static const struct stream_events stream_events = {
        .head = on_head,
        .data = h1_wire_data,
        .end = on_end,
        .resume = h1_wire_resume,
        .close = on_close,
    };
    struct h1_guest *self = client_enter(client, &phase_events, sizeof *self);
    if (!self)
        return;
    self->handler = handler;
    self->review = review_connection;
    self->wire = (struct h1_wire){.stream.events = &stream_events, .channel = client->channel};
    deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
}
