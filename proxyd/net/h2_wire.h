/* What the guest's and the origin's HTTP/2 codecs share: an nghttp2 session on a channel, and the
 * bodies of its streams.
 *
 * A stream's window is given back only as its peer takes the data, while the connection's is given
 * back at once. So a stalled stream holds one window of memory and holds up no other. */
#pragma once

#include "proxyd/http/h2_head.h"
#include "proxyd/http/stream.h"
#include "proxyd/net/channel.h"

struct h2_wire;

struct h2_stream {
    struct link link;
    struct stream stream;
    struct h2_wire *wire; /* NULL once it is closed */
    int32_t id;           /* 0 until its request has been submitted */

    /* Coming in */
    struct h2_block block;
    bool headed, ended; /* its final head, and its end, have come */
    bool invalid;
    bool held;       /* the peer has asked us to hold back */
    size_t withheld; /* window that is owed once it no longer does */
    uint32_t window;
    uint64_t received; /* since the window last grew */

    /* Going out */
    size_t queued_heads; /* the bytes of responses' heads that wait inside nghttp2 */
    struct buf out;
    struct arena trailer_arena;
    struct h2_list trailers;
    bool drops_data; /* as in a response to HEAD */
    bool sent;       /* all has been queued */
    bool end_written;
    bool owes_resume;
    bool resetting; /* once `out` has gone, with `reset_code` */
    uint32_t reset_code;
    bool reset_by_us, reset_by_peer;
    bool asked_head, responding;
};

/* What differs between the two sides. Each is called from inside nghttp2. */
struct h2_role {
    bool server;
    uint32_t first_window;
    const struct stream_events *stream_events;
    void (*head)(struct h2_stream *stream); /* `block` holds a head, checked; may take its arena */
    /* A block or a stream is invalid. `status` is what HTTP/1.1 would answer, or 0 if nghttp2 has
     * reset the stream itself. */
    void (*fault)(struct h2_stream *stream, unsigned status, const char *cause);
    void (*closed)(struct h2_stream *stream, uint32_t code);
};

struct h2_limits {
    struct http_limits head;
    uint32_t streams;
    uint32_t frame_burst;
};

struct h2_wire {
    const struct h2_role *role;
    nghttp2_session *session;
    struct channel *channel;
    struct h2_limits limits;
    struct list streams;
    size_t stream_count;

    bool winding_down;
    bool settled;      /* the other side's first SETTINGS has come */
    bool in_block;     /* a field block has begun and not ended */
    bool active;       /* a frame that carries a message has passed; the owner clears it */
    const char *fault; /* why we are ending the connection, if we are */

    uint32_t growth_left; /* that the streams' windows may still take */
    double frame_credit;
    double reset_credit; /* for requests that end unanswered, which data cannot pay for */
    int64_t credited_at;
};

/* The wire must not move afterwards. False when memory has run out. */
MUST_CHECK bool h2_wire_open(struct h2_wire *wire, const struct h2_role *role,
                             struct channel *channel, const struct h2_limits *limits);

/* Call on each of the channel's callbacks. False once the session has nothing more to do. */
MUST_CHECK bool h2_wire_advance(struct h2_wire *wire);

/* Says GOAWAY, and lets the streams that are open finish. */
void h2_wire_wind_down(struct h2_wire *wire);

/* Ends the connection if nghttp2 had no memory for a frame, which the peer would await in vain. */
void h2_wire_check(struct h2_wire *wire, int result);

/* Ends the streams that are left, with `trouble`. The channel is still the caller's. */
void h2_wire_close(struct h2_wire *wire, const struct trouble *trouble);

/* From h2_memory.c: wipes what it frees, since nghttp2 copies fields, credentials included. */
nghttp2_mem *h2_wiping_memory(void);

/* From h2_stream.c */

static inline struct h2_stream *h2_stream_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h2_stream, stream);
}

/* NULL when memory has run out. */
MUST_CHECK struct h2_stream *h2_stream_new(struct h2_wire *wire, int32_t id);
void h2_stream_free(struct h2_stream *stream);

/* What reads the stream's body for nghttp2. */
nghttp2_data_provider h2_stream_provider(struct h2_stream *stream);
int h2_stream_send_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                         size_t length, nghttp2_data_source *source, void *wire);

void h2_stream_receive(struct h2_stream *stream, struct slice data);
void h2_stream_reset(struct h2_stream *stream, uint32_t code);
void h2_stream_reset_after_data(struct h2_stream *stream, uint32_t code);

/* The stream's events. */
bool h2_stream_data(struct stream *stream, struct slice data);
void h2_stream_end(struct stream *stream, const struct fields *trailers);
void h2_stream_resume(struct stream *stream);
size_t h2_stream_weigh(struct stream *stream);
