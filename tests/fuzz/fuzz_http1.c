/* Relays HTTP messages through proxyd/http/h1_head.c, proxyd/http/h1_framing.c,
 * proxyd/http/h1_body.c, proxyd/http/h2_head.c and proxyd/http/h1_write.c. How the input is cut
 * changes nothing, and llhttp reads what is written as the messages that we read.
 *
 * Input: a byte for what comes and for the limits, a byte for the cuts, and the messages. */
#include "proxyd/http/h1_body.h"
#include "proxyd/http/h1_write.h"
#include "proxyd/http/h2_head.h"
#include "rules/host.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"
#include "tests/fuzz/transcript.h"

enum {
    KIND_MASK = 3, /* an enum transcript_kind */
    TIGHT_LIMITS = 4,
    IN_HTTP2 = 8,
};

/* Of an HTTP/2 block as it was sent. */
struct tally {
    size_t lengths, pseudo_fields;
};

struct relay {
    enum transcript_kind kind;
    struct http_limits limits;
    struct arena arena;

    struct cutter cutter;
    struct slice input; /* what has not been consumed */
    char *arrived;      /* its first bytes */
    size_t arrived_length;

    struct transcript read;  /* what is passed on */
    struct transcript local; /* what only the proxy acts on */
    struct buf wire;
    bool chunked;
    size_t whole_read, whole_wire; /* their lengths after the last whole message */
};

static void relay_free(struct relay *relay)
{
    arena_release(&relay->arena);
    free(relay->arrived);
    transcript_free(&relay->read);
    transcript_free(&relay->local);
    buf_free(&relay->wire);
}

static struct slice at_hand(const struct relay *relay)
{
    return (struct slice){relay->arrived, relay->arrived_length};
}

/* The bytes move each time, so that whatever still points into them is caught. */
static void set_arrived(struct relay *relay, size_t length)
{
    free(relay->arrived);
    relay->arrived = exact_copy(slice_head(relay->input, length));
    relay->arrived_length = length;
}

static bool await_more(struct relay *relay)
{
    size_t more = cutter_next(&relay->cutter, relay->input.len - relay->arrived_length);
    set_arrived(relay, relay->arrived_length + more);
    return more > 0;
}

static void consume(struct relay *relay, size_t count)
{
    INVARIANT(count <= relay->arrived_length);
    relay->input = slice_skip(relay->input, count);
    set_arrived(relay, relay->arrived_length - count);
}

static bool refused(struct relay *relay, struct h1_fault fault)
{
    INVARIANT(fault.status >= 400 && fault.cause);
    transcript_note_number(&relay->local, fault.cause, fault.status);
    return false;
}

static void note_fields(struct relay *relay, const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        INVARIANT(!http_is_hop_by_hop(field->name) || slice_equal_fold(field->name, SLICE("te")));
        transcript_field(&relay->read, field->name, field->value);
    }
}

static void pass_request(struct relay *relay, struct http_head *head)
{
    struct destination destination;
    struct error err;
    if (!transcript_llhttp_knows(head->method))
        head->method = SLICE("PURGE");
    /* Policy lets no other authority through, and supplies one that is missing. */
    if (!destination_parse(head->authority, 80, &destination, &err))
        head->authority = SLICE("example.com");
    transcript_note(&relay->read, "method", head->method);
    transcript_note(&relay->read, "target", head->target);
    if (!fields_find(&head->fields, SLICE("host")))
        transcript_field(&relay->read, SLICE("Host"), head->authority);
    relay->chunked = head->body == HTTP_BODY_STREAMED;
    h1_write_request(&relay->wire, head);
}

static struct slice method_asked(const struct relay *relay)
{
    return relay->kind == TRANSCRIPT_RESPONSES_TO_HEAD ? SLICE("HEAD") : SLICE("GET");
}

static void pass_response(struct relay *relay, const struct http_head *head)
{
    transcript_note_number(&relay->read, "status", head->status);
    transcript_note(&relay->read, "reason",
                    slice_trim(head->reason.ptr ? head->reason : http_reason(head->status)));
    relay->chunked = head->body == HTTP_BODY_STREAMED && !head->until_close;
    const struct h1_hop hop = {
        .has_body = http_response_has_body(head->status, method_asked(relay)),
        .chunked = relay->chunked,
        .close = head->until_close,
    };
    h1_write_response(&relay->wire, head, hop);
}

/* False for the heads that are never passed on. */
static bool pass_head(struct relay *relay, struct http_head *head)
{
    if (http_method_is(head, "CONNECT") || (head->status == 101 && !head->websocket))
        return false;
    if (relay->kind == TRANSCRIPT_REQUESTS)
        pass_request(relay, head);
    else
        pass_response(relay, head);
    note_fields(relay, &head->fields);
    transcript_end_head(&relay->read, head->websocket);
    return true;
}

static void pass_data(struct relay *relay, struct slice data)
{
    if (!data.len)
        return;
    buf_append(&relay->read.body, data);
    if (relay->chunked)
        h1_write_chunk_size(&relay->wire, data.len);
    buf_append(&relay->wire, data);
    if (relay->chunked)
        buf_append(&relay->wire, SLICE("\r\n"));
}

static void pass_end(struct relay *relay, const struct fields *trailers)
{
    INVARIANT(!fields_find(trailers, SLICE("host")) && !fields_find(trailers, SLICE("te")));
    note_fields(relay, trailers);
    if (relay->chunked)
        h1_write_last_chunk(&relay->wire, trailers);
    transcript_end_message(&relay->read);
    relay->whole_read = buf_len(&relay->read.text);
    relay->whole_wire = buf_len(&relay->wire);
}

static bool read_head(struct relay *relay, struct h1_head_reader *reader, struct http_head *head)
{
    const bool is_request = relay->kind == TRANSCRIPT_REQUESTS;
    enum h1_result result;
    enum h1_result sniffed = H1_MORE;
    do {
        if (sniffed == H1_MORE)
            sniffed = h1_sniff_request(at_hand(relay));
        result = is_request
                     ? h1_read_request(reader, at_hand(relay), &relay->limits, &relay->arena, head)
                     : h1_read_response(reader, at_hand(relay), &relay->limits, method_asked(relay),
                                        &relay->arena, head);
    } while (result == H1_MORE && await_more(relay));
    if (result != H1_DONE)
        return result == H1_BAD && refused(relay, reader->fault);
    /* A request that passed for another protocol would escape inspection. */
    INVARIANT(!is_request || sniffed == H1_DONE);
    INVARIANT(reader->length <= relay->limits.head_bytes);
    INVARIANT(head->fields.count <= relay->limits.head_fields);
    consume(relay, reader->length);
    transcript_note(&relay->local, "method", head->method);
    transcript_note(&relay->local, "authority", head->authority);
    transcript_note(&relay->local, "login", head->proxy_authorization);
    transcript_note_number(&relay->local, "keep-alive", reader->keep_alive);
    transcript_note_number(&relay->local, "left", relay->input.len);
    return true;
}

/* True if another message may follow. */
static bool relay_body(struct relay *relay, struct h1_body_reader reader)
{
    struct h1_body_piece piece;
    enum h1_result result;
    do {
        result = h1_read_body(&reader, at_hand(relay), &relay->limits, &relay->arena, &piece);
        if (result == H1_BAD)
            return refused(relay, reader.trailer_reader.fault);
        pass_data(relay, piece.data);
        consume(relay, piece.consumed);
    } while (result == H1_MORE && (piece.consumed || await_more(relay)));
    if (result == H1_DONE || reader.state == H1_BODY_UNTIL_CLOSE)
        pass_end(relay, &piece.trailers);
    return result == H1_DONE;
}

static void relay_http1(struct relay *relay)
{
    for (bool goes_on = true; goes_on;) {
        struct h1_head_reader reader = {0};
        struct http_head head;
        goes_on = read_head(relay, &reader, &head) && pass_head(relay, &head) &&
                  relay_body(relay, h1_body_start(&head, &reader)) && !head.websocket;
        arena_release(&relay->arena);
    }
}

/* Takes lines of "name value", up to an empty one. */
static struct tally read_block(struct relay *relay, struct h2_block *block)
{
    struct tally tally = {0};
    for (struct slice line; slice_cut(relay->input, '\n', &line, &relay->input) && line.len;) {
        struct field field = {0};
        slice_cut(line, ' ', &field.name, &field.value);
        tally.lengths += slice_equal_fold(field.name, SLICE("content-length"));
        tally.pseudo_fields += slice_starts_with(field.name, SLICE(":"));
        INVARIANT(h2_block_add(block, field, &relay->limits));
    }
    return tally;
}

/* As take_block does in proxyd/net/h2_wire.c. */
static bool finish_block(struct h2_block *block, bool ends_stream)
{
    return !block->too_large && !h2_block_finish(block, ends_stream);
}

/* Of all that nghttp2 checks in a head, only this is taken for granted: a request has a method and
 * no status, a response has no other pseudo-field, and there is at most one length, a true one. */
static bool nghttp2_allows(const struct relay *relay, const struct http_head *head,
                           struct tally tally, struct slice body)
{
    const bool is_request = relay->kind == TRANSCRIPT_REQUESTS;
    if (tally.lengths > 1 ||
        (is_request ? !head->method.ptr || head->status : tally.pseudo_fields != 1))
        return false;
    if (is_request || http_response_has_body(head->status, method_asked(relay)))
        return !tally.lengths || head->length == body.len;
    if (head->status < 200)
        return !tally.lengths;
    return !body.len && (head->status != 204 || !head->length);
}

/* As on_response does in proxyd/egress/h2_origin.c. */
static bool take_response(const struct relay *relay, struct http_head *head)
{
    if (!http_response_has_body(head->status, method_asked(relay)))
        head->body = HTTP_BODY_NONE;
    return head->status >= 100;
}

/* nghttp2 allows no pseudo-field in them. Without chunks they are dropped. */
static void relay_http2_trailers(struct relay *relay)
{
    struct h2_block block = {0};
    if (!read_block(relay, &block).pseudo_fields && finish_block(&block, true)) {
        http_clean_trailers(&block.head.fields);
        pass_end(relay, relay->chunked ? &block.head.fields : &(struct fields){0});
    }
    arena_release(&block.arena);
}

/* A block, and then another head if that was informational. Otherwise the body follows, and after
 * a form feed, a block of trailers. True if a head is yet to come. */
static bool relay_http2_message(struct relay *relay)
{
    struct h2_block block = {0};
    struct http_head *head = &block.head;
    const struct tally tally = read_block(relay, &block);
    struct slice body, trailers;
    slice_cut(relay->input, '\f', &body, &trailers);
    const bool passed = finish_block(&block, !relay->input.len && !http_is_informational(head)) &&
                        nghttp2_allows(relay, head, tally, body) &&
                        (relay->kind == TRANSCRIPT_REQUESTS || take_response(relay, head)) &&
                        pass_head(relay, head);
    const bool informational = http_is_informational(head);
    arena_release(&block.arena);
    if (passed && informational) {
        pass_end(relay, &(struct fields){0});
    } else if (passed) {
        pass_data(relay, body);
        relay->input = trailers;
        relay_http2_trailers(relay);
    }
    return passed && informational;
}

static void relay_http2(struct relay *relay)
{
    for (bool goes_on = true; goes_on;)
        goes_on = relay_http2_message(relay);
}

static struct relay run(uint8_t choice, struct cutter cutter, struct slice input)
{
    struct relay relay = {
        .kind = (enum transcript_kind)((choice & KIND_MASK) % (TRANSCRIPT_RESPONSES_TO_HEAD + 1)),
        .limits = choice & TIGHT_LIMITS ? (struct http_limits){200, 4}
                                        : (struct http_limits){64 * KIB, 100},
        .cutter = cutter,
        .input = input,
    };
    if (choice & IN_HTTP2)
        relay_http2(&relay);
    else
        relay_http1(&relay);
    AUTO_TRANSCRIPT struct transcript theirs = {0};
    transcript_by_llhttp(&theirs, relay.kind, slice_head(buf_slice(&relay.wire), relay.whole_wire));
    transcript_require_equal(slice_head(buf_slice(&relay.read.text), relay.whole_read),
                             buf_slice(&theirs.text));
    return relay;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    const uint8_t choice = take_choice(&input);
    const struct cutter cutter = cutter_of(take_choice(&input));
    struct relay whole = run(choice, (struct cutter){0}, input);
    struct relay cut = run(choice, cutter, input);
    transcript_require_equal(buf_slice(&whole.read.text), buf_slice(&cut.read.text));
    transcript_require_equal(buf_slice(&whole.read.body), buf_slice(&cut.read.body));
    transcript_require_equal(buf_slice(&whole.local.text), buf_slice(&cut.local.text));
    relay_free(&whole);
    relay_free(&cut);
    return 0;
}
