#include "proxyd/ingress/h2_guest.h"

#include <stdio.h>

#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/reply.h"

struct h2_guest {
    struct phase phase;
    request_handler *handler;
    void (*review)(struct client *client);
    struct h2_wire wire;
    bool used;       /* it has had a request */
    bool timed_head; /* the deadline is for a head, and traffic does not put it off */
};

static struct h2_guest *guest_of(const struct h2_stream *stream)
{
    return CONTAINER_OF(stream->wire, struct h2_guest, wire);
}

static void record_fault(struct client *client, const char *what, const char *cause)
{
    char detail[256];
    (void)snprintf(detail, sizeof detail, "the HTTP/2 %s was ended: %s", what, cause);
    record_denial(client, DENY_MALFORMED, detail);
}

static void on_request(struct h2_stream *stream)
{
    struct h2_guest *self = guest_of(stream);
    struct request request = {
        .client = self->phase.client,
        .stream = &stream->stream,
        .head = stream->block.head,
        .arena = stream->block.arena,
        .first = !self->used,
    };
    stream->block.arena = (struct arena){0};
    stream->asked_head = http_method_is(&request.head, "HEAD");
    self->used = true;
    self->handler(&request);
    arena_release(&request.arena);
}

static void on_fault(struct h2_stream *stream, unsigned status, const char *cause)
{
    struct client *client = guest_of(stream)->phase.client;
    loop_count(client->ingress->loop, counter_for_fault(status));
    record_fault(client, "stream", cause);
    struct trouble trouble = trouble_of(TROUBLE_BAD_REQUEST, "%s", cause);
    stream_close(&stream->stream, &trouble);
    if (status && !stream->headed) {
        struct reply reply = reply_for_fault(status, cause);
        stream->headed = true;
        reply_answer(&reply, &stream->stream);
    } else if (status) {
        h2_stream_reset(stream, NGHTTP2_PROTOCOL_ERROR);
    }
}

static void on_closed(struct h2_stream *stream, uint32_t code)
{
    if (!stream->stream.peer)
        return;
    struct trouble trouble = trouble_of(TROUBLE_GUEST_GONE, "the guest reset the stream (%s)",
                                        nghttp2_http2_strerror(code));
    trouble.is_reset = stream->reset_by_peer;
    trouble.reset_code = code;
    stream_close(&stream->stream, &trouble);
}

static void on_head(struct stream *stream, const struct http_head *head)
{
    struct h2_stream *self = h2_stream_of(stream);
    nghttp2_session *session = self->wire->session;
    struct arena arena = {0};
    const struct h2_list list = h2_list_of(head, &arena);
    const nghttp2_data_provider body = h2_stream_provider(self);
    int result = NGHTTP2_ERR_NOMEM;
    self->queued_heads += http_head_size(head);
    if (list.items && http_is_informational(head)) {
        result = nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, self->id, NULL, list.items,
                                        list.count, NULL);
    } else if (list.items) {
        self->responding = true;
        self->drops_data |= self->asked_head || head->body == HTTP_BODY_NONE;
        result = nghttp2_submit_response(session, self->id, list.items, list.count,
                                         self->drops_data ? NULL : &body);
    }
    arena_release(&arena);
    if (result != 0)
        h2_stream_reset(self, NGHTTP2_INTERNAL_ERROR);
    channel_poke(self->wire->channel);
}

/* What has come of a response is still delivered before it breaks off. */
static void on_close(struct stream *stream, const struct trouble *trouble)
{
    struct h2_stream *self = h2_stream_of(stream);
    uint32_t code = trouble && trouble->is_reset ? trouble->reset_code
                    : self->sent                 ? NGHTTP2_NO_ERROR
                                                 : NGHTTP2_INTERNAL_ERROR;
    if (self->sent && self->ended)
        return;
    h2_stream_resume(stream);
    if (self->responding && !self->end_written && !(self->drops_data && !self->sent))
        h2_stream_reset_after_data(self, code);
    else
        h2_stream_reset(self, code);
}

static void set_deadline(struct h2_guest *self)
{
    struct client *client = self->phase.client;
    const struct settings *settings = client->ingress->settings;
    bool awaits_head = !self->wire.settled || self->wire.in_block;
    if (self->wire.active || awaits_head != self->timed_head)
        deadline_set(&client->deadline,
                     awaits_head ? settings->timeouts_head : settings->timeouts_idle);
    self->timed_head = awaits_head;
    self->wire.active = false;
}

static void advance(struct phase *phase)
{
    struct h2_guest *self = (struct h2_guest *)phase;
    struct client *client = phase->client;
    const struct channel *channel = client->channel;
    bool going = h2_wire_advance(&self->wire);
    if (self->wire.fault) {
        loop_count(client->ingress->loop, COUNT_MALFORMED);
        record_fault(client, "connection", self->wire.fault);
    }
    if (channel->write_failed || channel->error) {
        client_reset(client);
    } else if (!going || channel->ended) {
        client_finish(client, true);
    } else {
        if (client->winding_down)
            h2_wire_wind_down(&self->wire);
        set_deadline(self);
    }
}

static void expire(struct phase *phase)
{
    struct h2_guest *self = (struct h2_guest *)phase;
    struct client *client = phase->client;
    if (self->timed_head) {
        loop_count(client->ingress->loop, COUNT_TIMEOUT_HEAD);
        record_fault(client, "connection", "a head did not come within timeouts.head");
        client_reset(client);
        return;
    }
    /* An exchange has timers of its own. */
    deadline_set(&client->deadline, client->ingress->settings->timeouts_idle);
    LIST_EACH (link, &self->wire.streams) {
        if (CONTAINER_OF(link, struct h2_stream, link)->stream.peer)
            return;
    }
    loop_count(client->ingress->loop, COUNT_TIMEOUT_IDLE);
    if (self->wire.stream_count || self->wire.winding_down)
        client_reset(client);
    else
        client_wind_down(client);
}

static void review(struct phase *phase)
{
    ((struct h2_guest *)phase)->review(phase->client);
}

static void leave(struct phase *phase)
{
    struct trouble trouble = client_parting(phase->client);
    h2_wire_close(&((struct h2_guest *)phase)->wire, &trouble);
}

static size_t weigh(struct phase *phase)
{
    size_t weight = 0;
    LIST_EACH (link, &((struct h2_guest *)phase)->wire.streams)
        weight += h2_stream_weigh(&CONTAINER_OF(link, struct h2_stream, link)->stream);
    return weight;
}

void h2_guest_start(struct client *client, request_handler *handler,
                    void (*review_connection)(struct client *client))
{
    static const struct phase_events phase_events = {advance, expire, review, leave, weigh};
    static const struct stream_events stream_events = {
        .head = on_head,
        .data = h2_stream_data,
        .end = h2_stream_end,
        .resume = h2_stream_resume,
        .close = on_close,
    };
    static const struct h2_role role = {
        .server = true,
        .first_window = NGHTTP2_INITIAL_WINDOW_SIZE,
        .stream_events = &stream_events,
        .head = on_request,
        .fault = on_fault,
        .closed = on_closed,
    };
    struct h2_guest *self = client_enter(client, &phase_events, sizeof *self);
    if (!self)
        return;
    const struct h2_limits limits = h2_limits_of(client->ingress->settings);
    self->handler = handler;
    self->review = review_connection;
    if (!h2_wire_open(&self->wire, &role, client->channel, &limits))
        client_reset(client);
}
