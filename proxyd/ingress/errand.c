#include "proxyd/ingress/errand.h"

#include <stdio.h>

#include "proxyd/ingress/exchange.h"

static struct errand *errand_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct errand, stream);
}

static void conclude(struct errand *self)
{
    self->over = true;
    loop_defer(self->client->ingress->loop, self->task);
}

static void fail(struct errand *self, const struct trouble *trouble)
{
    if (self->over)
        return;
    self->trouble = trouble_of(trouble->kind, "%s", trouble->cause);
    conclude(self);
}

static void fail_for_memory(struct errand *self)
{
    struct trouble trouble = trouble_out_of_memory();
    fail(self, &trouble);
}

static void on_head(struct stream *stream, const struct http_head *head)
{
    struct errand *self = errand_of(stream);
    if (http_is_informational(head))
        return;
    self->reply.status = head->status;
    if (!fields_copy(&self->reply.fields, self->arena, &head->fields))
        fail_for_memory(self);
}

static bool on_data(struct stream *stream, struct slice data)
{
    struct errand *self = errand_of(stream);
    if (buf_len(&self->reply.body) + data.len > OAUTH_BODY_LIMIT) {
        struct trouble trouble = trouble_of(TROUBLE_SECRET, "its reply is over 64 KiB");
        fail(self, &trouble);
    }
    if (!self->over)
        buf_append(&self->reply.body, data);
    if (self->reply.body.failed)
        fail_for_memory(self);
    return !self->over;
}

static void on_end(struct stream *stream, const struct fields *trailers)
{
    (void)trailers;
    struct errand *self = errand_of(stream);
    self->answered = !self->over;
    conclude(self);
}

/* The whole body went at once. */
static void on_resume(struct stream *stream)
{
    (void)stream;
}

static void on_close(struct stream *stream, const struct trouble *trouble)
{
    struct trouble cut = trouble_of(TROUBLE_INCOMPLETE, "its reply broke off");
    fail(errand_of(stream), trouble ? trouble : &cut);
}

bool errand_set_length(struct http_head *head, struct arena *arena, size_t length)
{
    char digits[24];
    struct slice text = {digits, (size_t)snprintf(digits, sizeof digits, "%zu", length)};
    head->body = length ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
    head->length = length;
    if (!length && !fields_find(&head->fields, SLICE("content-length")) && !head->status)
        return true;
    return arena_keep(arena, &text) &&
           fields_set(&head->fields, arena, SLICE("content-length"), text);
}

static bool make_head(struct request *made, const struct oauth_request *request, size_t length)
{
    /* These would bring a part of the reply, or promise what is not sent. */
    static const char *const dropped[] = {"range", "if-range", "expect", "trailer"};
    struct http_head *head = &made->head;
    struct arena *arena = &made->arena;
    head->method = request->method;
    head->authority = request->authority;
    head->target = request->target;
    if (!arena_keep(arena, &head->method) || !arena_keep(arena, &head->authority) ||
        !arena_keep(arena, &head->target) || !fields_copy(&head->fields, arena, &request->fields))
        return false;
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        fields_remove(&head->fields, slice_of(dropped[i]));
    return fields_set(&head->fields, arena, SLICE("accept-encoding"), SLICE("identity")) &&
           errand_set_length(head, arena, length);
}

void errand_start(struct errand *errand, const struct oauth_request *request, struct slice body)
{
    static const struct stream_events events = {
        .head = on_head, .data = on_data, .end = on_end, .resume = on_resume, .close = on_close};
    errand->stream.events = &events;
    errand->reply.body.secret = true;
    errand->client->errand = errand;
    /* As a connection's first, it is not trusted to a pooled connection that may be closing. */
    struct request made = {.client = errand->client, .stream = &errand->stream, .first = true};
    made.head.http2 = request->http2;
    if (make_head(&made, request, body.len))
        exchange_start(&made, &request->destination, request->tls);
    else
        fail_for_memory(errand);
    arena_release(&made.arena);
    (void)!stream_send_data(&errand->stream, body);
    stream_send_end(&errand->stream, NULL);
}

static bool is_resource_host(const struct keyring *keyring, const struct inject_request *request)
{
    const struct credential *each = keyring_credentials(keyring, request->sandbox);
    while (each && !(each->oauth && binding_covers(&each->binding, request->destination)))
        each = each->next;
    return each != NULL;
}

static bool note_renewal(const struct errand *self, struct arena *arena, struct injection *noted)
{
    struct injection *others = noted->name ? arena_alloc(arena, sizeof *others) : NULL;
    if (noted->name && !others)
        return false;
    if (others)
        *others = *noted;
    *noted = (struct injection){self->credential->name.ptr, .injected = true, .next = others};
    return true;
}

enum inject_status errand_inject(struct errand *errand, const struct keyring *keyring,
                                 struct inject_request request, struct inject_outcome *outcome)
{
    if (errand->renews && request.observed) {
        *outcome = (struct inject_outcome){
            .culprit = errand->credential,
            .failure = "no rule allows its token endpoint, and observe mode adds no secret",
        };
        return INJECT_FAILED;
    }
    /* An access token would displace the client's own credentials, and wait for this refresh. */
    request.seeks_token = is_resource_host(keyring, &request);
    enum inject_status status = inject(keyring, &request, outcome);
    if (status != INJECT_DONE)
        return status;
    for (; outcome->hidden; outcome->hidden = outcome->hidden->next) {
        if (!oauth_reply_hide(&errand->reply, errand->arena, outcome->hidden->text))
            return INJECT_NO_MEMORY;
    }
    return !errand->renews || note_renewal(errand, request.arena, &outcome->noted)
               ? INJECT_DONE
               : INJECT_NO_MEMORY;
}
