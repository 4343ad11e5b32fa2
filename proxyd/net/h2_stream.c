#include <stdlib.h>

#include "proxyd/net/h2_wire.h"

#define CONGESTED (64 * KIB)
#define LARGEST_WINDOW (4 * MIB)

enum {
    FRAME_HEADER = 9,
};

struct h2_stream *h2_stream_new(struct h2_wire *wire, int32_t id)
{
    struct h2_stream *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->stream.events = wire->role->stream_events;
    self->wire = wire;
    self->id = id;
    self->window = wire->role->first_window;
    list_append(&wire->streams, &self->link);
    wire->stream_count++;
    return self;
}

void h2_stream_free(struct h2_stream *stream)
{
    struct h2_wire *wire = stream->wire;
    wire->stream_count--;
    wire->growth_left += stream->window - wire->role->first_window;
    arena_release(&stream->block.arena);
    arena_release(&stream->trailer_arena);
    buf_free(&stream->out);
    stream->wire = NULL;
    loop_free_later(wire->channel->loop, &stream->link);
}

/* A small window would cap a long transfer at one window a round trip, and a large one for every
 * stream would cost too much when they stall. So it grows for those that keep taking data. */
static void give_window(struct h2_stream *self, size_t count)
{
    struct h2_wire *wire = self->wire;
    h2_wire_check(wire, nghttp2_session_consume_stream(wire->session, self->id, count));
    self->received += count;
    if (self->received < 2 * (uint64_t)self->window || self->window > LARGEST_WINDOW / 2 ||
        self->window > wire->growth_left)
        return;
    wire->growth_left -= self->window;
    self->window *= 2;
    self->received = 0;
    h2_wire_check(wire, nghttp2_session_set_local_window_size(wire->session, NGHTTP2_FLAG_NONE,
                                                              self->id, (int32_t)self->window));
}

void h2_stream_receive(struct h2_stream *stream, struct slice data)
{
    stream->held |= !stream_send_data(&stream->stream, data);
    if (stream->held && stream->stream.peer)
        stream->withheld += data.len;
    else
        give_window(stream, data.len);
}

void h2_stream_resume(struct stream *stream)
{
    struct h2_stream *self = h2_stream_of(stream);
    self->held = false;
    if (self->withheld) {
        give_window(self, self->withheld);
        self->withheld = 0;
        channel_poke(self->wire->channel);
    }
}

size_t h2_stream_weigh(struct stream *stream)
{
    const struct h2_stream *self = h2_stream_of(stream);
    return sizeof *self + self->queued_heads + self->out.size + arena_weight(&self->block.arena) +
           arena_weight(&self->trailer_arena);
}

static void wake(struct h2_stream *self)
{
    h2_wire_check(self->wire, nghttp2_session_resume_data(self->wire->session, self->id));
    channel_poke(self->wire->channel);
}

void h2_stream_reset(struct h2_stream *stream, uint32_t code)
{
    /* For a request that is still queued, nghttp2 would send a second reset on an idle stream. */
    if (stream->reset_by_us)
        return;
    stream->drops_data = stream->reset_by_us = true;
    h2_wire_check(stream->wire, nghttp2_submit_rst_stream(stream->wire->session, NGHTTP2_FLAG_NONE,
                                                          stream->id, code));
    channel_poke(stream->wire->channel);
}

void h2_stream_reset_after_data(struct h2_stream *stream, uint32_t code)
{
    stream->resetting = true;
    stream->reset_code = code;
    /* nghttp2 asks for no data while the stream's or the connection's window is shut. */
    nghttp2_session *session = stream->wire->session;
    bool shut = nghttp2_session_get_stream_remote_window_size(session, stream->id) <= 0 ||
                nghttp2_session_get_remote_window_size(session) <= 0;
    if (shut && buf_len(&stream->out) == 0 && !stream->sent)
        h2_stream_reset(stream, code);
    wake(stream);
}

bool h2_stream_data(struct stream *stream, struct slice data)
{
    struct h2_stream *self = h2_stream_of(stream);
    if (self->drops_data)
        return true;
    buf_append(&self->out, data);
    if (self->out.failed)
        h2_stream_reset(self, NGHTTP2_INTERNAL_ERROR);
    wake(self);
    self->owes_resume |= buf_len(&self->out) >= CONGESTED;
    return !self->owes_resume;
}

static bool keep_trailers(struct h2_stream *self, const struct fields *trailers)
{
    struct http_head kept = {0};
    if (!fields_copy(&kept.fields, &self->trailer_arena, trailers))
        return false;
    self->trailers = h2_list_of(&kept, &self->trailer_arena);
    return self->trailers.items != NULL;
}

void h2_stream_end(struct stream *stream, const struct fields *trailers)
{
    struct h2_stream *self = h2_stream_of(stream);
    self->sent = true;
    if (self->drops_data)
        return;
    if (trailers && !keep_trailers(self, trailers))
        h2_stream_reset(self, NGHTTP2_INTERNAL_ERROR);
    wake(self);
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *unused, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *wire)
{
    (void)unused, (void)wire;
    struct h2_stream *self = source->ptr;
    size_t length = min_size(room, buf_len(&self->out));
    bool last = self->sent && length == buf_len(&self->out) && !self->drops_data;
    if (length == 0 && !last) {
        if (self->resetting)
            h2_stream_reset(self, self->reset_code);
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (last ? NGHTTP2_DATA_FLAG_EOF : 0);
    if (last && self->trailers.items) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, self->trailers.items, self->trailers.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)length;
}

nghttp2_data_provider h2_stream_provider(struct h2_stream *stream)
{
    return (nghttp2_data_provider){.source.ptr = stream, .read_callback = read_body};
}

int h2_stream_send_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                         size_t length, nghttp2_data_source *source, void *wire)
{
    (void)session, (void)frame, (void)wire;
    struct h2_stream *self = source->ptr;
    struct channel *channel = self->wire->channel;
    channel_write(channel, (struct slice){(const char *)header, FRAME_HEADER});
    channel_write(channel, slice_head(buf_slice(&self->out), length));
    buf_consume(&self->out, length);
    if (buf_len(&self->out) == 0) {
        buf_free(&self->out);
        if (self->resetting && !self->sent)
            h2_stream_reset(self, self->reset_code);
    }
    if (self->owes_resume && buf_len(&self->out) < CONGESTED / 2) {
        self->owes_resume = false;
        stream_send_resume(&self->stream);
    }
    return channel_is_congested(channel) ? NGHTTP2_ERR_PAUSE : 0;
}
