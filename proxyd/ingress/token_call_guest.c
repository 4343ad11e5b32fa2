/* Taking a guest's request over from its exchange. */
#include "proxyd/ingress/token_call_private.h"

static struct token_call *call_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct token_call, guest);
}

static void note_guest(struct token_call *self)
{
    if (self->step == token_call_read_request)
        token_call_schedule(self);
}

static void on_guest_head(struct stream *stream, const struct http_head *head)
{
    struct token_call *self = call_of(stream);
    self->expects_continue =
        fields_have_token(&head->fields, SLICE("expect"), SLICE("100-continue"));
    note_guest(self);
}

static bool on_guest_data(struct stream *stream, struct slice data)
{
    struct token_call *self = call_of(stream);
    buf_append(&self->body, data);
    note_guest(self);
    return true;
}

static void on_guest_end(struct stream *stream, const struct fields *trailers)
{
    (void)trailers;
    call_of(stream)->request_ended = true;
    note_guest(call_of(stream));
}

static void on_guest_resume(struct stream *stream)
{
    note_guest(call_of(stream));
}

static void on_guest_close(struct stream *stream, const struct trouble *trouble)
{
    (void)trouble;
    note_guest(call_of(stream));
}

static size_t weigh(struct stream *stream)
{
    const struct token_call *self = call_of(stream);
    return arena_weight(&self->arena) + self->body.size;
}

static bool copy_request(struct token_call *self, const struct exchange *exchange)
{
    const struct http_head *head = &exchange->head;
    struct oauth_request *request = &self->request;
    *request = (struct oauth_request){exchange->destination, exchange->tls,   head->http2,
                                      head->method,          head->authority, head->target};
    return arena_keep(&self->arena, &request->method) &&
           arena_keep(&self->arena, &request->authority) &&
           arena_keep(&self->arena, &request->target) &&
           fields_copy(&request->fields, &self->arena, &head->fields);
}

static void take_over(struct exchange *exchange, const struct credential *credential, bool trusted)
{
    static const struct stream_events events = {.head = on_guest_head,
                                                .data = on_guest_data,
                                                .end = on_guest_end,
                                                .resume = on_guest_resume,
                                                .close = on_guest_close,
                                                .weigh = weigh};
    struct trouble trouble = trouble_out_of_memory();
    exchange->allowed = true;
    struct token_call *self = token_call_begin(exchange->client, credential, false, &trouble);
    if (!self) {
        exchange_fail(exchange, &trouble);
        return;
    }
    self->step = token_call_read_request;
    self->trusted = trusted;
    self->guest.events = &events;
    stream_join(&self->guest, &exchange->upstream);
    exchange->replayable = false;
    exchange->outgoing = exchange->head.fields;
    if (copy_request(self, exchange))
        exchange_send(exchange);
    else
        token_call_fail_for_memory(self);
}

bool token_call_intercept(struct exchange *exchange, bool observed)
{
    const struct client *client = exchange->client;
    if (client->errand) {
        exchange->held.secret = true; /* its body may hold the refresh token */
        return false;
    }
    const struct credential *each =
        keyring_credentials(client->ingress->generation->keyring, client->sandbox->name);
    for (; each; each = each->next) {
        enum oauth_aim aim =
            each->oauth ? oauth_aim_of(each->oauth, &exchange->destination, exchange->head.target)
                        : OAUTH_ELSEWHERE;
        if (aim == OAUTH_ELSEWHERE)
            continue;
        bool local = host_is_local(&exchange->destination.host);
        take_over(exchange, each, aim == OAUTH_SURELY && !observed && (exchange->tls || local));
        return true;
    }
    return false;
}
