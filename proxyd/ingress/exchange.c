#include "proxyd/ingress/exchange_private.h"

#define MOST_HELD (64 * KIB)
#define MOST_INFORMATIONAL (256 * KIB)

enum {
    MOST_RETRIES = 2,
};

static struct exchange *of_guest(struct stream *stream)
{
    return CONTAINER_OF(stream, struct exchange, guest);
}

static struct exchange *of_upstream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct exchange, upstream);
}

static void release(struct task *task)
{
    struct arena arena = CONTAINER_OF(task, struct exchange, release)->arena;
    arena_release(&arena);
}

void exchange_let_go(struct exchange *self, const struct trouble *trouble)
{
    exchange_record_lookup(self);
    link_remove(&self->lookup.link);
    supply_wait_cancel(&self->supply_wait);
    link_remove(&self->receipt.link);
    claim_cancel(&self->claim);
    stream_close(&self->upstream, trouble);
    exchange_vacate(self);
    origin_release(self->origin);
    self->origin = NULL;
}

/* `trouble` is NULL unless it failed. */
static void record_ending(struct exchange *self, const struct trouble *trouble)
{
    const struct http_question request = {self->head.method, self->head.target};
    struct ruling ruling = ruling_on(self->client, &self->destination, (struct verdict){0});
    ruling.request = &request;
    ruling.address = self->addresses.count ? self->addresses.items : NULL;
    self->result.duration = self->client->ingress->loop->now - self->started;
    self->result.error = trouble ? trouble_name(trouble) : NULL;
    self->result.cause = trouble ? trouble->cause : NULL;
    record_result(self->client, &ruling, &self->result);
}

static void answer(struct exchange *self, struct reply *reply)
{
    self->result.status = reply->status;
    reply_send(reply, &self->guest);
}

static void finish(struct exchange *self, const struct trouble *trouble)
{
    exchange_let_go(self, trouble);
    exchange_scrub_stop(self);
    if (trouble && !self->response_ended)
        measure_trouble(&self->client->ingress->loop->measures, trouble);
    bool failed = trouble && self->allowed && !self->response_ended;
    bool all = self->client->ingress->settings->audit_results.index == AUDIT_RESULTS_ALL;
    if (failed || self->result.scrubbed || (all && self->allowed))
        record_ending(self, failed ? trouble : NULL);
    stream_close(&self->guest, trouble);
    deadline_stop(&self->deadline);
    buf_free(&self->held);
    link_remove(&self->link);
    loop_defer(self->client->ingress->loop, &self->release);
    self->client = NULL;
}

void exchange_reply(struct exchange *self, struct reply *reply)
{
    struct trouble trouble = trouble_of(TROUBLE_DENIED, "%s", reply->details);
    if (self->responding)
        buf_free(&reply->body);
    else
        answer(self, reply);
    finish(self, &trouble);
}

void exchange_fail(struct exchange *self, const struct trouble *trouble)
{
    if (!self->responding && self->guest.peer && !(trouble->is_reset && self->head.http2)) {
        struct reply reply = reply_for_trouble(trouble);
        answer(self, &reply);
    }
    finish(self, trouble);
}

static bool awaits_first_byte(const struct exchange *self)
{
    return !self->responding && (self->request_ended || self->head.websocket);
}

/* Traffic either way puts the deadline off. Before that, the resolver and the dialer have theirs.
 */
static void note_progress(struct exchange *self)
{
    const struct settings *settings = self->client->ingress->settings;
    if (self->request_ended && self->response_ended)
        finish(self, NULL);
    else if (self->sent)
        deadline_set(&self->deadline, awaits_first_byte(self) ? settings->timeouts_first_byte
                                                              : settings->timeouts_idle);
}

static void on_deadline(struct deadline *deadline)
{
    struct exchange *self = CONTAINER_OF(deadline, struct exchange, deadline);
    bool first_byte = awaits_first_byte(self);
    struct trouble trouble = trouble_of(TROUBLE_RESPONSE_TIMEOUT, "%s",
                                        first_byte ? "no response came within timeouts.first_byte"
                                                   : "nothing moved within timeouts.idle");
    loop_count(self->client->ingress->loop,
               first_byte ? COUNT_TIMEOUT_FIRST_BYTE : COUNT_TIMEOUT_IDLE);
    exchange_fail(self, &trouble);
}

void exchange_fail_for_memory(struct exchange *self)
{
    struct trouble trouble = trouble_out_of_memory();
    exchange_fail(self, &trouble);
}

static void forget_body(struct exchange *self)
{
    self->replayable = false;
    buf_free(&self->held);
}

void exchange_send(struct exchange *self)
{
    struct http_head head = self->head;
    head.fields = self->outgoing;
    head.scheme = self->tls ? SLICE("https") : SLICE("http");
    self->sent = true;
    self->sent_at = self->client->ingress->loop->now;
    self->client->meter.requests += self->retries == 0;
    meter_count(self->client,
                http_head_size(&head) + buf_len(&self->held) + fields_size(&self->trailers), 0);
    stream_send_head(&self->upstream, &head);
    bool room = stream_send_data(&self->upstream, buf_slice(&self->held));
    if (buf_len(&self->held) >= MOST_HELD)
        forget_body(self);
    if (self->request_ended)
        stream_send_end(&self->upstream, &self->trailers);
    else if (room)
        stream_send_resume(&self->guest);
    if (self->hung_up)
        stream_send_hang_up(&self->upstream);
    note_progress(self);
}

static bool on_request_data(struct stream *stream, struct slice data)
{
    struct exchange *self = of_guest(stream);
    self->result.bytes_sent += data.len;
    if (self->sent && buf_len(&self->held) + data.len >= MOST_HELD)
        forget_body(self);
    if (!self->sent || self->replayable)
        buf_append(&self->held, data);
    if (self->held.failed) {
        exchange_fail_for_memory(self);
        return true;
    }
    if (!self->sent)
        return buf_len(&self->held) < MOST_HELD;
    meter_count(self->client, data.len, 0);
    note_progress(self);
    return stream_send_data(&self->upstream, data);
}

static void on_request_end(struct stream *stream, const struct fields *trailers)
{
    struct exchange *self = of_guest(stream);
    if (trailers && !fields_copy(&self->trailers, &self->arena, trailers)) {
        exchange_fail_for_memory(self);
        return;
    }
    self->request_ended = true;
    if (self->sent) {
        meter_count(self->client, fields_size(&self->trailers), 0);
        stream_send_end(&self->upstream, &self->trailers);
    }
    note_progress(self);
}

static void on_guest_resume(struct stream *stream)
{
    struct exchange *self = of_guest(stream);
    if (!exchange_scrub_resume(self))
        stream_send_resume(&self->upstream);
    note_progress(self);
}

static void on_guest_hang_up(struct stream *stream)
{
    struct exchange *self = of_guest(stream);
    self->hung_up = true;
    if (self->sent)
        stream_send_hang_up(&self->upstream);
}

static void on_guest_close(struct stream *stream, const struct trouble *trouble)
{
    if (trouble)
        exchange_fail(of_guest(stream), trouble);
    else
        finish(of_guest(stream), NULL);
}

static void on_response_head(struct stream *stream, const struct http_head *head)
{
    struct exchange *self = of_upstream(stream);
    /* Heads cannot be held back, so an endless run of them would fill the guest's buffer. */
    if (http_is_informational(head))
        self->informational_bytes += http_head_size(head);
    if (self->informational_bytes > MOST_INFORMATIONAL) {
        struct trouble trouble =
            trouble_of(TROUBLE_BAD_RESPONSE, "the origin sent over 256 KiB of interim responses");
        exchange_fail(self, &trouble);
        return;
    }
    struct http_head masked;
    if (self->scrubber) {
        masked = *head;
        head = &masked;
        if (!exchange_scrub_head(self, &masked))
            return;
    }
    forget_body(self);
    self->responding = !http_is_informational(head);
    if (self->responding)
        loop_time(self->client->ingress->loop, LATENCY_FIRST_BYTE, self->sent_at);
    self->result.status = self->responding ? head->status : 0;
    meter_count(self->client, 0, http_head_size(head));
    stream_send_head(&self->guest, head);
    note_progress(self);
}

bool exchange_pass_data(struct exchange *self, struct slice data)
{
    self->result.bytes_received += data.len;
    meter_count(self->client, 0, data.len);
    return stream_send_data(&self->guest, data);
}

void exchange_pass_end(struct exchange *self, const struct fields *trailers)
{
    self->response_ended = true;
    if (trailers)
        meter_count(self->client, 0, fields_size(trailers));
    stream_send_end(&self->guest, trailers);
    if (self->upstream.peer)
        note_progress(self);
    else /* it left while its last bytes were being decoded */
        finish(self, NULL);
}

static bool on_response_data(struct stream *stream, struct slice data)
{
    struct exchange *self = of_upstream(stream);
    note_progress(self);
    return self->decoding ? exchange_scrub_data(self, data) : exchange_pass_data(self, data);
}

static void on_response_end(struct stream *stream, const struct fields *trailers)
{
    struct exchange *self = of_upstream(stream);
    if (self->decoding)
        exchange_scrub_end(self, trailers);
    else
        exchange_pass_end(self, trailers);
}

static void on_upstream_resume(struct stream *stream)
{
    struct exchange *self = of_upstream(stream);
    stream_send_resume(&self->guest);
    note_progress(self);
}

/* RFC 9110 §9.2.2 */
static bool may_retry(const struct exchange *self, const struct trouble *trouble)
{
    return self->replayable && self->retries < MOST_RETRIES &&
           (trouble->retry == RETRY_ALWAYS || trouble->retry == RETRY_OVER_HTTP2 ||
            (trouble->retry == RETRY_IF_IDEMPOTENT && http_is_idempotent(&self->head)));
}

static void on_upstream_close(struct stream *stream, const struct trouble *trouble)
{
    struct exchange *self = of_upstream(stream);
    if (exchange_scrub_has_rest(self))
        return;
    if (!trouble) {
        finish(self, NULL);
    } else if (may_retry(self, trouble)) {
        self->retries++;
        self->sent = false;
        self->claim.needs_http2 = trouble->retry == RETRY_OVER_HTTP2;
        deadline_clear(&self->deadline);
        exchange_retry(self);
    } else {
        exchange_fail(self, trouble);
    }
}

static const struct stream_events guest_events = {
    .data = on_request_data,
    .end = on_request_end,
    .resume = on_guest_resume,
    .hang_up = on_guest_hang_up,
    .close = on_guest_close,
};

static const struct stream_events upstream_events = {
    .head = on_response_head,
    .data = on_response_data,
    .end = on_response_end,
    .resume = on_upstream_resume,
    .close = on_upstream_close,
};

void exchange_start(struct request *request, const struct destination *destination, bool tls)
{
    struct ingress *ingress = request->client->ingress;
    struct exchange *self = arena_alloc(&request->arena, sizeof *self);
    if (!self) {
        struct trouble trouble = trouble_out_of_memory();
        struct reply reply = reply_for_trouble(&trouble);
        reply_answer(&reply, request->stream);
        return;
    }
    *self = (struct exchange){
        .release.run = release,
        .arena = request->arena,
        .client = request->client,
        .guest.events = &guest_events,
        .upstream.events = &upstream_events,
        .head = request->head,
        .destination = *destination,
        .tls = tls,
        .first = request->first,
        .replayable = true,
        .started = ingress->loop->now,
    };
    request->arena = (struct arena){0};
    deadline_init(&self->deadline, ingress->loop, on_deadline);
    list_append(&ingress->exchanges, &self->link);
    stream_join(&self->guest, request->stream);
    loop_count(ingress->loop, COUNT_REQUESTS);
    exchange_decide(self);
}

void exchanges_review(struct ingress *ingress, bool secrets_changed)
{
    /* Reviewing one ends no other. */
    LIST_EACH (link, &ingress->exchanges)
        exchange_review(CONTAINER_OF(link, struct exchange, link), secrets_changed);
}

void exchanges_weigh(struct ingress *ingress)
{
    LIST_EACH (link, &ingress->exchanges) {
        const struct exchange *self = CONTAINER_OF(link, struct exchange, link);
        struct stream *origin = self->upstream.peer;
        self->client->weight += arena_weight(&self->arena) + self->held.size +
                                exchange_scrub_weight(self) +
                                (origin ? origin->events->weigh(origin) : 0);
    }
}
