#include "proxyd/net/h2_wire.h"

#define CONNECTION_WINDOW (1 << 30)
#define WINDOW_GROWTH (16 * MIB)
#define HEAD_TOO_LARGE "the head is over limits.head_bytes or limits.head_fields"
#define HEAD_OVERRUN (256 * KIB) /* a head that is no further over its limit still gets a 431 */

enum {
    SECONDS_TO_REFILL = 10,
    CREDIT_FOR_DATA = 2, /* pays for the WINDOW_UPDATE and PING that it may draw */
    CREDIT_FOR_MESSAGE = 4,
    FRAME_SIZE = 16384,
};

static struct h2_stream *find_stream(const struct h2_wire *wire, int32_t id)
{
    return nghttp2_session_get_stream_user_data(wire->session, id);
}

void h2_wire_check(struct h2_wire *wire, int result)
{
    if (!nghttp2_is_fatal(result) || wire->fault)
        return;
    wire->fault = nghttp2_strerror(result);
    channel_poke(wire->channel);
}

static void credit(const struct h2_wire *wire, double *balance, double amount)
{
    *balance += amount;
    if (*balance > wire->limits.frame_burst)
        *balance = wire->limits.frame_burst;
}

/* RFC 9113 §10.5. Each frame costs one, and messages and their data earn some back. So every flood
 * of frames that achieve nothing runs out, whatever their type. (nghttp2 skips those for closed
 * streams unseen, which costs only their reading.) */
static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *owner)
{
    struct h2_wire *wire = owner;
    struct loop *loop = wire->channel->loop;
    double refill = (double)(loop->now - wire->credited_at) / SECOND * wire->limits.frame_burst /
                    SECONDS_TO_REFILL;
    credit(wire, &wire->frame_credit, refill);
    credit(wire, &wire->reset_credit, refill);
    wire->credited_at = loop->now;
    wire->in_block &= frame->type == NGHTTP2_CONTINUATION;
    /* Credit can be earned by a side that reads nothing, while our answers to it pile up. */
    bool unread = nghttp2_session_get_outbound_queue_size(session) >
                  wire->limits.frame_burst + (size_t)CREDIT_FOR_MESSAGE * wire->limits.streams;
    if ((--wire->frame_credit < 0 || wire->reset_credit < 0 || unread) && !wire->fault) {
        loop_count(loop, COUNT_LIMIT_H2_FRAMES);
        wire->fault = "more frames that carry nothing than limits.h2_frame_burst";
        /* Some versions read on, and may abort, if a callback terminates the session. */
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    return 0;
}

static int on_begin_block(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct h2_wire *wire = owner;
    wire->in_block = true;
    /* nghttp2 takes new streams until our GOAWAY has gone, which then says that none was served. */
    if (!wire->role->server || frame->headers.cat != NGHTTP2_HCAT_REQUEST || wire->winding_down)
        return 0;
    struct h2_stream *stream = h2_stream_new(wire, frame->hd.stream_id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static void report_fault(struct h2_stream *stream, unsigned status, const char *cause)
{
    stream->invalid = true;
    stream->wire->role->fault(stream, status, cause);
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *owner)
{
    (void)session;
    struct h2_wire *wire = owner;
    struct h2_stream *stream = find_stream(wire, frame->hd.stream_id);
    const struct field field = {{(const char *)name, name_length},
                                {(const char *)value, value_length},
                                flags & NGHTTP2_NV_FLAG_NO_INDEX};
    if (stream && h2_block_add(&stream->block, field, &wire->limits.head)) {
        if (stream->block.size <= wire->limits.head.head_bytes + HEAD_OVERRUN)
            return 0;
        h2_stream_reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
        report_fault(stream, 431, HEAD_TOO_LARGE);
    }
    /* This skips the rest. nghttp2 would check every field, and one byte can stand for 4 KiB. */
    wire->in_block = false;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void end_input(struct h2_stream *stream, const struct fields *trailers)
{
    stream->ended = true;
    stream_send_end(&stream->stream, trailers);
}

static void take_block(struct h2_stream *stream, bool ends_stream)
{
    const struct h2_role *role = stream->wire->role;
    struct h2_block *block = &stream->block;
    const char *fault = block->too_large ? HEAD_TOO_LARGE : h2_block_finish(block, ends_stream);
    if (fault) {
        stream->ended = ends_stream;
        report_fault(stream, block->too_large ? 431 : 400, fault);
    } else if (stream->headed) {
        http_clean_trailers(&block->head.fields);
        end_input(stream, &block->head.fields);
    } else {
        stream->headed = !http_is_informational(&block->head);
        stream->ended = ends_stream;
        role->head(stream);
        if (ends_stream)
            end_input(stream, NULL);
    }
    arena_release(&block->arena);
    *block = (struct h2_block){0};
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    (void)session;
    struct h2_wire *wire = owner;
    struct h2_stream *stream = find_stream(wire, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    wire->in_block = false;
    wire->settled |= frame->hd.type == NGHTTP2_SETTINGS;
    if (!stream || wire->fault)
        return 0;
    if (frame->hd.type == NGHTTP2_RST_STREAM) {
        stream->reset_by_peer = true;
    } else if (frame->hd.type == NGHTTP2_HEADERS) {
        wire->active = true;
        take_block(stream, ends_stream);
    } else if (frame->hd.type == NGHTTP2_DATA && ends_stream) {
        end_input(stream, NULL);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *owner)
{
    (void)flags;
    struct h2_wire *wire = owner;
    struct h2_stream *stream = find_stream(wire, id);
    h2_wire_check(wire, nghttp2_session_consume_connection(session, length));
    wire->active = true;
    credit(wire, &wire->frame_credit, 1 + CREDIT_FOR_DATA);
    if (stream && !wire->fault) /* or its head may have been passed over */
        h2_stream_receive(stream, (struct slice){(const char *)data, length});
    return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *owner)
{
    (void)session;
    struct h2_wire *wire = owner;
    wire->in_block = false;
    if (frame->hd.type != NGHTTP2_HEADERS || find_stream(wire, frame->hd.stream_id) ||
        wire->stream_count < wire->limits.streams)
        return 0;
    loop_count(wire->channel->loop, COUNT_LIMIT_H2_STREAMS);
    if (error != NGHTTP2_ERR_REFUSED_STREAM) /* it had acknowledged the limit */
        wire->fault = "more streams at once than limits.h2_streams";
    return 0;
}

/* Whatever nghttp2 finds wrong, it tells the other side, so here we learn of it all. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct h2_wire *wire = owner;
    struct h2_stream *stream = find_stream(wire, frame->hd.stream_id);
    uint8_t type = frame->hd.type;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR && !wire->fault)
        wire->fault = nghttp2_http2_strerror(frame->goaway.error_code);
    if (stream && type == NGHTTP2_RST_STREAM && !stream->reset_by_us) {
        wire->in_block = false;
        report_fault(stream, 0, nghttp2_http2_strerror(frame->rst_stream.error_code));
    }
    if (type != NGHTTP2_DATA && type != NGHTTP2_HEADERS)
        return 0;
    wire->active = true;
    credit(wire, &wire->frame_credit, type == NGHTTP2_DATA ? CREDIT_FOR_DATA : CREDIT_FOR_MESSAGE);
    if (stream)
        stream->queued_heads = 0;
    if (!stream || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    stream->end_written = true;
    /* RFC 9113 §8.1: the response is whole, and nobody wants the rest of the request. */
    if (stream->resetting && !nghttp2_session_get_stream_remote_close(session, stream->id))
        h2_stream_reset(stream, stream->reset_code);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *owner)
{
    (void)session;
    struct h2_wire *wire = owner;
    struct h2_stream *stream = find_stream(wire, id);
    if (stream) {
        /* nghttp2 counts only the resets that a guest sends, and not those that it provokes. */
        if (stream->responding)
            credit(wire, &wire->reset_credit, 1);
        else if (wire->role->server && (stream->reset_by_peer || stream->invalid))
            wire->reset_credit--;
        wire->role->closed(stream, code);
        h2_stream_free(stream);
    }
    return 0;
}

/* A response's head that cannot be sent would otherwise leave its stream open for ever. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error,
                             void *owner)
{
    (void)session;
    struct h2_stream *stream = find_stream(owner, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

static int drop_extension(nghttp2_session *session, void **payload, const nghttp2_frame_hd *frame,
                          void *owner)
{
    (void)session, (void)payload, (void)frame, (void)owner;
    return NGHTTP2_ERR_CANCEL;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_block);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_unpack_extension_callback(callbacks, drop_extension);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, h2_stream_send_frame);
}

static void set_options(nghttp2_option *options, const struct h2_wire *wire)
{
    const struct h2_limits *limits = &wire->limits;
    /* Frames of unknown type are ignored, but must cost credit like any other. */
    for (unsigned type = NGHTTP2_CONTINUATION + 1; type <= UINT8_MAX; type++)
        nghttp2_option_set_user_recv_extension_type(options, (uint8_t)type);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_peer_max_concurrent_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options,
                                                    2 * limits->head.head_bytes + 64 * KIB);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !wire->role->server);
#ifdef HAVE_NGHTTP2_FLOOD_LIMITS /* the defaults would cut in below our settings */
    nghttp2_option_set_stream_reset_rate_limit(options, 4 * (uint64_t)limits->frame_burst,
                                               4 * (uint64_t)limits->frame_burst);
    nghttp2_option_set_max_continuations(options, 32 + limits->head.head_bytes / FRAME_SIZE);
#endif
    nghttp2_option_set_max_outbound_ack(options, 2 * (size_t)limits->frame_burst);
}

static bool start_session(struct h2_wire *wire)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool ok = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;
    if (ok) {
        set_callbacks(callbacks);
        set_options(options, wire);
        ok = (wire->role->server
                  ? nghttp2_session_server_new2(&wire->session, callbacks, wire, options)
                  : nghttp2_session_client_new3(&wire->session, callbacks, wire, options,
                                                h2_wiping_memory())) == 0;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (!ok)
        wire->session = NULL;
    return ok;
}

bool h2_wire_open(struct h2_wire *wire, const struct h2_role *role, struct channel *channel,
                  const struct h2_limits *limits)
{
    *wire = (struct h2_wire){
        .role = role,
        .channel = channel,
        .limits = *limits,
        .growth_left = WINDOW_GROWTH,
        .frame_credit = limits->frame_burst,
        .reset_credit = limits->frame_burst,
        .credited_at = channel->loop->now,
    };
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, role->first_window},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)limits->head.head_bytes},
        role->server
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits->streams}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    channel_poke(channel);
    return start_session(wire) &&
           nghttp2_submit_settings(wire->session, NGHTTP2_FLAG_NONE, settings,
                                   COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(wire->session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

static bool receive(struct h2_wire *wire)
{
    struct buf *in = &wire->channel->in;
    struct slice bytes = buf_slice(in);
    ssize_t result = nghttp2_session_mem_recv(wire->session, (const uint8_t *)bytes.ptr, bytes.len);
    buf_consume(in, bytes.len);
    if (result >= 0)
        return true;
    if (!wire->fault)
        wire->fault = nghttp2_strerror((int)result);
    bool flooded = result == NGHTTP2_ERR_CALLBACK_FAILURE;
    nghttp2_session_terminate_session(wire->session,
                                      flooded ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_PROTOCOL_ERROR);
    return false;
}

static bool transmit(struct h2_wire *wire)
{
    while (!channel_is_congested(wire->channel)) {
        const uint8_t *bytes;
        ssize_t length = nghttp2_session_mem_send(wire->session, &bytes);
        if (length <= 0)
            return length == 0;
        channel_write(wire->channel, (struct slice){(const char *)bytes, (size_t)length});
    }
    return true;
}

/* Reading never pauses, or two sides that each wait to write would never hear of more window.
 * Windows bound the data, and the frame credit bounds what else can be made to queue. */
bool h2_wire_advance(struct h2_wire *wire)
{
    bool received = buf_len(&wire->channel->in) == 0 || receive(wire);
    if (!transmit(wire) || !received || wire->fault)
        return false;
    return nghttp2_session_want_read(wire->session) || nghttp2_session_want_write(wire->session);
}

void h2_wire_wind_down(struct h2_wire *wire)
{
    if (wire->winding_down)
        return;
    wire->winding_down = true;
    int result = nghttp2_submit_goaway(wire->session, NGHTTP2_FLAG_NONE,
                                       nghttp2_session_get_last_proc_stream_id(wire->session),
                                       NGHTTP2_NO_ERROR, NULL, 0);
    h2_wire_check(wire, result);
    channel_poke(wire->channel);
}

void h2_wire_close(struct h2_wire *wire, const struct trouble *trouble)
{
    for (struct link *link; (link = list_first(&wire->streams));) {
        struct h2_stream *stream = CONTAINER_OF(link, struct h2_stream, link);
        struct trouble own = *trouble;
        if (!stream->id)
            own.retry = RETRY_ALWAYS;
        stream_close(&stream->stream, &own);
        h2_stream_free(stream);
    }
    nghttp2_session_del(wire->session);
    wire->session = NULL;
}
