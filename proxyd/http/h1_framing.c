#include "proxyd/http/h1_framing.h"

/* What the fields that concern this hop said. */
struct hop {
    const struct field *host;
    bool has_length, wants_trailers, offers_websocket;
    bool close, keep_alive, upgrade;
};

static bool is(struct slice text, const char *word)
{
    return slice_equal_fold(text, slice_of(word));
}

/* FNV-1a */
static uint32_t hash_name(struct slice name)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < name.len; i++)
        hash = (hash ^ (uint8_t)ascii_lower(name.ptr[i])) * 16777619U;
    return hash;
}

static bool is_named(const struct h1_named *named, struct slice name)
{
    uint32_t hash = hash_name(name);
    for (size_t i = 0; i < named->count; i++) {
        if (named->hashes[i] == hash)
            return !is(name, "host") && !is(name, "content-length");
    }
    return false;
}

void h1_remove_named(const struct h1_named *named, struct fields *fields)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!named->count || !is_named(named, fields->items[i].name))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

static bool note_connection(struct h1_head_reader *reader, struct hop *hop, struct slice value)
{
    struct slice option;
    while (slice_next(&value, ',', &option)) {
        option = slice_trim(option);
        if (is(option, "close"))
            hop->close = true;
        else if (is(option, "keep-alive"))
            hop->keep_alive = true;
        else if (is(option, "upgrade"))
            hop->upgrade = true;
        else if (is(option, "host") || is(option, "content-length"))
            return h1_refuse(reader, 400, "Connection names Host or Content-Length; leave it out");
        else if (reader->named.count == COUNT_OF(reader->named.hashes))
            return h1_refuse(reader, 400, "Connection has more than 16 options; send fewer");
        else if (!is(option, "te"))
            reader->named.hashes[reader->named.count++] = hash_name(option);
    }
    return true;
}

static bool note_length(struct h1_head_reader *reader, struct hop *hop, struct http_head *head,
                        struct slice value)
{
    if (hop->has_length)
        return h1_refuse(reader, 400, "Content-Length is repeated; send it once");
    hop->has_length = true;
    return slice_to_uint(value, INT64_MAX, &head->length) ||
           h1_refuse(reader, 400, "Content-Length is not a number; send digits only");
}

static bool note_coding(struct h1_head_reader *reader, struct slice value)
{
    if (reader->http_1_0)
        return h1_refuse(reader, 400, "HTTP/1.0 has no Transfer-Encoding; use HTTP/1.1");
    if (reader->chunked)
        return h1_refuse(reader, 400, "Transfer-Encoding is repeated; send one 'chunked'");
    reader->chunked = true;
    return is(value, "chunked") ||
           h1_refuse(reader, 501, "Transfer-Encoding is not 'chunked', the only coding accepted");
}

static void note_keep_alive(struct h1_head_reader *reader, struct slice value)
{
    struct slice parameter;
    struct slice name;
    struct slice number;
    uint64_t seconds;
    while (slice_next(&value, ',', &parameter)) {
        if (slice_cut(slice_trim(parameter), '=', &name, &number) && is(name, "timeout") &&
            slice_to_uint(number, UINT16_MAX, &seconds))
            reader->keep_alive_seconds = (unsigned)seconds;
    }
}

static bool note_field(struct h1_head_reader *reader, struct hop *hop, struct http_head *head,
                       struct field *field)
{
    const struct fields only = {field, 1, 1};
    if (is(field->name, "content-length"))
        return note_length(reader, hop, head, field->value);
    if (is(field->name, "transfer-encoding"))
        return note_coding(reader, field->value);
    if (is(field->name, "connection"))
        return note_connection(reader, hop, field->value);
    if (is(field->name, "host") && !head->status) {
        if (hop->host)
            return h1_refuse(reader, 400, "Host is repeated; send it once");
        hop->host = field;
    } else if (is(field->name, "proxy-authorization")) {
        head->proxy_authorization = field->value;
    } else if (is(field->name, "keep-alive")) {
        note_keep_alive(reader, field->value);
    } else if (is(field->name, "upgrade")) {
        hop->offers_websocket |= fields_have_token(&only, field->name, SLICE("websocket"));
    } else if (is(field->name, "te") && fields_have_token(&only, field->name, SLICE("trailers"))) {
        hop->wants_trailers = true;
        field->value = SLICE("trailers");
    }
    return true;
}

static bool note_fields(struct h1_head_reader *reader, struct hop *hop, struct http_head *head)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        if (!note_field(reader, hop, head, &head->fields.items[i]))
            return false;
    }
    if (hop->has_length && reader->chunked)
        return h1_refuse(reader, 400,
                         "Content-Length stands beside Transfer-Encoding; send one of them");
    reader->keep_alive = !hop->close && (hop->keep_alive || !reader->http_1_0);
    head->body = reader->chunked ? HTTP_BODY_STREAMED
                 : head->length  ? HTTP_BODY_SIZED
                                 : HTTP_BODY_NONE;
    return true;
}

static void remove_hop_fields(const struct hop *hop, struct fields *fields)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        bool stays = hop->wants_trailers && is(field->name, "te") && is(field->value, "trailers");
        if (stays || !http_is_hop_by_hop(field->name))
            fields->items[kept++] = *field;
    }
    fields->count = kept;
}

bool h1_frame_request(struct h1_head_reader *reader, struct http_head *head)
{
    struct hop hop = {0};
    if (!note_fields(reader, &hop, head))
        return false;
    bool connect = http_method_is(head, "CONNECT");
    if (connect && head->body != HTTP_BODY_NONE)
        return h1_refuse(reader, 400, "CONNECT cannot have a body; send it without one");
    /* RFC 9112 §3.2. Many tools send CONNECT without Host, and its target says all. */
    if (!hop.host && !reader->http_1_0 && !connect)
        return h1_refuse(reader, 400, "Host is missing; HTTP/1.1 requires it");
    if (hop.host && !head->authority.ptr)
        head->authority = hop.host->value;
    head->websocket = hop.upgrade && hop.offers_websocket && !reader->http_1_0 &&
                      http_method_is(head, "GET") && head->body == HTTP_BODY_NONE;
    remove_hop_fields(&hop, &head->fields);
    h1_remove_named(&reader->named, &head->fields);
    return true;
}

/* RFC 9112 §6.3 */
bool h1_frame_response(struct h1_head_reader *reader, struct slice method, struct http_head *head)
{
    struct hop hop = {0};
    if (!note_fields(reader, &hop, head))
        return false;
    head->websocket = head->status == 101 && hop.offers_websocket;
    if (!http_response_has_body(head->status, method)) {
        head->body = HTTP_BODY_NONE;
        reader->chunked = false;
        /* RFC 9110 §8.6. A client that believed it would take the next response for the body. */
        if (head->length && (head->status < 200 || head->status == 204)) {
            fields_remove(&head->fields, SLICE("content-length"));
            head->length = 0;
        }
    } else if (!hop.has_length && !reader->chunked) {
        head->body = HTTP_BODY_STREAMED;
        head->until_close = true;
        reader->keep_alive = false;
    }
    hop.wants_trailers = false;
    remove_hop_fields(&hop, &head->fields);
    h1_remove_named(&reader->named, &head->fields);
    return true;
}
