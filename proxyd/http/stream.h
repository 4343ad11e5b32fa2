/* One end of one request and its response, whatever protocol carries them. Two ends are joined, and
 * each sends the other events:
 *
 *     guest's codec <-> exchange <-> origin's codec
 *
 * A message is any informational heads, a head, any data, and an end. What an event carries is
 * borrowed for the call. A codec only queues what it is sent and never calls back from inside an
 * event; an exchange may answer, or close, at once. So after sending an event, look again at
 * whether the stream is still joined. */
#pragma once

#include "proxyd/http/message.h"
#include "proxyd/http/trouble.h"

struct stream;

struct stream_events {
    void (*head)(struct stream *stream, const struct http_head *head);
    /* Takes all of it. False asks the sender to hold back more until it is sent `resume`. */
    bool (*data)(struct stream *stream, struct slice data);
    void (*end)(struct stream *stream, const struct fields *trailers); /* NULL if none */
    void (*resume)(struct stream *stream);
    /* The guest has closed its side after a whole request. It may or may not still be reading. */
    void (*hang_up)(struct stream *stream);
    /* The other end has left. With no trouble, it has sent and received all that it needs to. */
    void (*close)(struct stream *stream, const struct trouble *trouble);
    /* The bytes of memory that it holds. Needed of whatever an exchange sends a request to. */
    size_t (*weigh)(struct stream *stream);
};

struct stream {
    const struct stream_events *events;
    struct stream *peer; /* NULL unless joined */
};

static inline void stream_join(struct stream *a, struct stream *b)
{
    a->peer = b;
    b->peer = a;
}

/* Each of these sends an event to the peer, and does nothing without one. */

static inline void stream_send_head(struct stream *stream, const struct http_head *head)
{
    if (stream->peer)
        stream->peer->events->head(stream->peer, head);
}

static inline MUST_CHECK bool stream_send_data(struct stream *stream, struct slice data)
{
    return !stream->peer || !data.len || stream->peer->events->data(stream->peer, data);
}

static inline void stream_send_end(struct stream *stream, const struct fields *trailers)
{
    if (stream->peer)
        stream->peer->events->end(stream->peer, trailers && trailers->count ? trailers : NULL);
}

static inline void stream_send_resume(struct stream *stream)
{
    if (stream->peer)
        stream->peer->events->resume(stream->peer);
}

static inline void stream_send_hang_up(struct stream *stream)
{
    if (stream->peer && stream->peer->events->hang_up)
        stream->peer->events->hang_up(stream->peer);
}

static inline void stream_close(struct stream *stream, const struct trouble *trouble)
{
    struct stream *peer = stream->peer;
    if (!peer)
        return;
    stream->peer = peer->peer = NULL;
    peer->events->close(peer, trouble);
}
