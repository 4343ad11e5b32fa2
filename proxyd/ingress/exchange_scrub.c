/* The response of a host that a secret is bound to, on its way to the guest:
 *
 *     head, trailers ------------> mask
 *     body -> [pending -> gunzip] -> mask
 */
#include "credstore/gunzip.h"
#include "credstore/scrub.h"
#include "proxyd/ingress/exchange_private.h"

/* Beyond what an HTTP/2 origin's largest window lets it send once it has been told to wait. */
#define MOST_PENDING (8 * MIB)

/* After this the origin may be waiting for an answer to what is held back. */
#define LONGEST_SILENCE (200 * MILLISECOND)

enum {
    STEPS_PER_TURN = 16,
};

/* A body on its way through. It lives in the exchange's arena. */
struct decoding {
    struct exchange *exchange;
    struct gunzip *gunzip; /* NULL for a body without a coding */
    struct buf pending;    /* input that is not decoded yet */
    struct deadline next_turn, silence;
    int64_t turn; /* the loop's time, when `steps` was last zero */
    unsigned steps;
    bool waiting;   /* for the guest or for the next turn; so is the origin */
    bool congested; /* the guest is to send `resume` */
    bool ended;     /* the origin has sent all, and `trailers` */
    struct fields trailers;
};

enum coding {
    CODING_NONE,
    CODING_GZIP,
    CODING_OTHER,
};

bool exchange_scrub_prepare(struct exchange *self, const struct hidden_text *hidden)
{
    self->scrubber = hidden ? scrubber_new(hidden, &self->arena) : NULL;
    return !hidden || (self->scrubber && fields_set(&self->outgoing, &self->arena,
                                                    SLICE("Accept-Encoding"), SLICE("identity")));
}

/* The list is the codec's, so it is copied before it is changed. */
static bool own_list(struct exchange *self, struct fields *fields)
{
    struct slice items = {(const char *)fields->items, fields->count * sizeof *fields->items};
    if (!arena_keep(&self->arena, &items))
        return false;
    *fields = (struct fields){(struct field *)items.ptr, fields->count, fields->count};
    return true;
}

static bool mask_fields(struct exchange *self, struct fields *fields)
{
    const struct field *original = fields->items;
    for (size_t i = 0; i < fields->count; i++) {
        struct field field = original[i];
        if (!scrub_whole(self->scrubber, &field.name) || !scrub_whole(self->scrubber, &field.value))
            return false;
        if (field.name.ptr == original[i].name.ptr && field.value.ptr == original[i].value.ptr)
            continue;
        if (fields->items == original && !own_list(self, fields))
            return false;
        fields->items[i] = field;
    }
    return true;
}

static enum coding coding_of(const struct fields *fields)
{
    enum coding coding = CODING_NONE;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, SLICE("content-encoding")))
            continue;
        for (struct slice rest = fields->items[i].value, item; slice_next(&rest, ',', &item);) {
            item = slice_trim(item);
            if (!item.len || slice_equal_fold(item, SLICE("identity")))
                continue;
            bool is_gzip =
                slice_equal_fold(item, SLICE("gzip")) || slice_equal_fold(item, SLICE("x-gzip"));
            coding = is_gzip && coding == CODING_NONE ? CODING_GZIP : CODING_OTHER;
        }
    }
    return coding;
}

/* Not gRPC-Web's text form, whose prefixes are in base64. */
static bool has_length_prefixes(const struct fields *fields)
{
    static const char *const types[] = {
        "application/grpc",
        "application/grpc-web",
        "application/connect",
    };
    const struct field *field = fields_find(fields, SLICE("content-type"));
    if (!field)
        return false;
    struct slice type = slice_head(field->value, slice_find(field->value, SLICE(";")));
    type = slice_trim(slice_head(type, slice_find(type, SLICE("+"))));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (slice_equal_fold(type, slice_of(types[i])))
            return true;
    }
    return false;
}

static void forget_length(struct http_head *head)
{
    fields_remove(&head->fields, SLICE("content-length"));
    if (head->body == HTTP_BODY_SIZED)
        head->body = HTTP_BODY_STREAMED;
}

static bool mask_head(struct exchange *self, struct http_head *head)
{
    const struct fields original = head->fields;
    if (!scrub_whole(self->scrubber, &head->reason) || !mask_fields(self, &head->fields))
        return false;
    if (head->fields.items == original.items)
        return true;
    /* A secret of digits can be a length, which frames nothing once it is masked. */
    const struct field *before = fields_find(&original, SLICE("content-length"));
    const struct field *after = fields_find(&head->fields, SLICE("content-length"));
    if (before && !(after && slice_equal(before->value, after->value)))
        forget_length(head);
    return true;
}

/* False if the guest has no room for more, or the exchange is over. */
static bool pass_masked(struct exchange *self, struct slice data)
{
    struct scrub_output output;
    if (!scrub_feed(self->scrubber, data, &output)) {
        exchange_fail_for_memory(self);
        return false;
    }
    bool room = exchange_pass_data(self, output.copied);
    return exchange_pass_data(self, output.borrowed) && room;
}

static void on_silence(struct deadline *deadline)
{
    struct decoding *decoding = CONTAINER_OF(deadline, struct decoding, silence);
    struct exchange *self = decoding->exchange;
    decoding->congested = !exchange_pass_data(self, scrub_release(self->scrubber));
}

/* An origin that has been told to wait is not silent, or a guest could stall it by not reading. */
static void time_silence(struct decoding *decoding)
{
    const struct exchange *self = decoding->exchange;
    if (self->client && !decoding->congested && !decoding->waiting &&
        scrub_is_holding(self->scrubber))
        deadline_set(&decoding->silence, LONGEST_SILENCE);
    else
        deadline_clear(&decoding->silence);
}

static void end_masked(struct exchange *self, const struct fields *trailers)
{
    struct fields masked = trailers ? *trailers : (struct fields){0};
    deadline_clear(&self->decoding->silence);
    exchange_pass_data(self, scrub_finish(self->scrubber));
    if (mask_fields(self, &masked))
        exchange_pass_end(self, &masked);
    else
        exchange_fail_for_memory(self);
}

static void fail_decoding(struct exchange *self, enum trouble_kind kind, const char *fault)
{
    const struct trouble trouble = trouble_of(kind, "the origin's gzip body is %s", fault);
    loop_count(self->client->ingress->loop, COUNT_MALFORMED);
    exchange_fail(self, &trouble);
}

static bool take_step(struct decoding *decoding)
{
    const int64_t now = decoding->exchange->client->ingress->loop->now;
    if (decoding->turn != now)
        decoding->steps = 0;
    decoding->turn = now;
    return ++decoding->steps <= STEPS_PER_TURN;
}

/* Decodes off the front of `input` until that is drained, or it must wait, or it has failed. */
static void decode(struct decoding *decoding, struct slice *input)
{
    struct exchange *self = decoding->exchange;
    enum gunzip_status status = GUNZIP_MORE;
    while (status == GUNZIP_MORE && !decoding->congested && take_step(decoding)) {
        struct slice output;
        status = gunzip_step(decoding->gunzip, input, &output);
        if (status == GUNZIP_NO_MEMORY)
            exchange_fail_for_memory(self);
        else if (status == GUNZIP_CORRUPT)
            fail_decoding(self, TROUBLE_BAD_RESPONSE, "corrupt");
        else
            decoding->congested = !pass_masked(self, output);
        if (!self->client)
            return;
    }
    decoding->waiting = status == GUNZIP_MORE || decoding->congested;
    if (decoding->waiting && !decoding->congested)
        deadline_set(&decoding->next_turn, 0);
}

static void end_decoding(struct decoding *decoding)
{
    if (gunzip_is_whole(decoding->gunzip))
        end_masked(decoding->exchange, &decoding->trailers);
    else
        fail_decoding(decoding->exchange, TROUBLE_INCOMPLETE, "cut short");
}

static void on_next_turn(struct deadline *deadline)
{
    struct decoding *decoding = CONTAINER_OF(deadline, struct decoding, next_turn);
    struct exchange *self = decoding->exchange;
    struct slice input = buf_slice(&decoding->pending);
    decode(decoding, &input);
    if (!self->client)
        return;
    buf_consume(&decoding->pending, buf_len(&decoding->pending) - input.len);
    if (decoding->waiting)
        return;
    buf_free(&decoding->pending);
    time_silence(decoding);
    if (decoding->ended)
        end_decoding(decoding);
    else
        stream_send_resume(&self->upstream);
}

static bool start_body(struct exchange *self, const struct http_head *head)
{
    struct decoding *decoding = arena_alloc(&self->arena, sizeof *decoding);
    if (!decoding)
        return false;
    *decoding = (struct decoding){self, .pending = {.cap = MOST_PENDING, .secret = true}};
    deadline_init(&decoding->next_turn, self->client->ingress->loop, on_next_turn);
    deadline_init(&decoding->silence, self->client->ingress->loop, on_silence);
    self->decoding = decoding;
    if (has_length_prefixes(&head->fields))
        scrub_follow_messages(self->scrubber);
    return true;
}

static bool start_gunzip(struct exchange *self, struct http_head *head)
{
    static const char *const about_coded_bytes[] = {
        "content-encoding", "content-md5", "content-digest", "repr-digest", "digest",
    };
    self->decoding->gunzip = gunzip_new(&self->arena);
    if (!self->decoding->gunzip || !own_list(self, &head->fields))
        return false;
    for (size_t i = 0; i < COUNT_OF(about_coded_bytes); i++)
        fields_remove(&head->fields, slice_of(about_coded_bytes[i]));
    forget_length(head);
    head->until_close = false; /* or a fault in the gzip could pass for its end */
    return true;
}

bool exchange_scrub_head(struct exchange *self, struct http_head *head)
{
    bool has_content =
        http_response_has_body(head->status, self->head.method) &&
        (head->body == HTTP_BODY_STREAMED || (head->body == HTTP_BODY_SIZED && head->length));
    enum coding coding = has_content ? coding_of(&head->fields) : CODING_NONE;
    if (coding == CODING_OTHER || (coding == CODING_GZIP && head->status == 206)) {
        /* The coding is not quoted: it is the origin's text, and could be the secret. */
        const struct trouble trouble =
            trouble_of(TROUBLE_SECRET,
                       "the origin sent %s, which cannot be searched for the secret bound to this "
                       "host; to pass it on unsearched, set the secret with --no-scrub",
                       coding == CODING_GZIP ? "a range of a gzip body"
                                             : "a Content-Encoding other than gzip");
        exchange_fail(self, &trouble);
        return false;
    }
    bool scrubs_body = !head->websocket && !http_is_informational(head);
    bool ready = !scrubs_body ||
                 (start_body(self, head) && (coding == CODING_NONE || start_gunzip(self, head)));
    if (ready && mask_head(self, head))
        return true;
    exchange_fail_for_memory(self);
    return false;
}

bool exchange_scrub_data(struct exchange *self, struct slice data)
{
    struct decoding *decoding = self->decoding;
    if (!decoding->gunzip) {
        const bool room = pass_masked(self, data);
        decoding->congested |= !room;
        time_silence(decoding);
        return room;
    }
    if (!decoding->waiting)
        decode(decoding, &data);
    if (self->client)
        buf_append(&decoding->pending, data);
    if (decoding->pending.failed)
        exchange_fail_for_memory(self);
    time_silence(decoding);
    return !decoding->waiting;
}

void exchange_scrub_end(struct exchange *self, const struct fields *trailers)
{
    struct decoding *decoding = self->decoding;
    if (!decoding->gunzip) {
        end_masked(self, trailers);
    } else if (trailers && !fields_copy(&decoding->trailers, &self->arena, trailers)) {
        exchange_fail_for_memory(self);
    } else {
        decoding->ended = true;
        if (!decoding->waiting)
            end_decoding(decoding);
    }
}

/* Not at once: a guest that drains within the turn would keep the turn from ever ending. */
bool exchange_scrub_resume(struct exchange *self)
{
    struct decoding *decoding = self->decoding;
    if (!decoding)
        return false;
    decoding->congested = false;
    time_silence(decoding);
    if (decoding->waiting)
        deadline_set(&decoding->next_turn, 0);
    return decoding->waiting;
}

bool exchange_scrub_has_rest(const struct exchange *self)
{
    return self->decoding && self->decoding->ended && !self->response_ended;
}

void exchange_scrub_stop(struct exchange *self)
{
    if (!self->scrubber)
        return;
    self->result.scrubbed = scrubber_count(self->scrubber);
    if (self->result.scrubbed)
        loop_count(self->client->ingress->loop, COUNT_SCRUBBED);
    scrubber_close(self->scrubber);
    if (self->decoding) {
        deadline_stop(&self->decoding->next_turn);
        deadline_stop(&self->decoding->silence);
        buf_free(&self->decoding->pending);
    }
}

size_t exchange_scrub_weight(const struct exchange *self)
{
    return self->decoding ? self->decoding->pending.size : 0;
}
