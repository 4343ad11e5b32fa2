#include "proxyd/api/events.h"

#include <errno.h>
#include <poll.h>

#include "common/clock.h"
#include "common/text.h"
#include "proxyd/api/feed.h"
#include "proxyd/control/call.h"
#include "proxyd/control/news.h"

#define HEARTBEAT (15 * SECOND)
/* Gathering takes the writer's turn, so a guest's refusals must not set its pace. */
#define GATHER_PAUSE (100 * MILLISECOND)

#define STREAM_HEAD                                                                                \
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\n"            \
    "Connection: close\r\n\r\n"

struct event_stream {
    const struct api_connection *connection;
    struct control *control;
    struct event_filter filter;
    struct subscription *subscription;
    int64_t next_heartbeat;
    int64_t next_gather; /* the earliest */
    bool must_gather;
};

static bool add_type(struct event_filter *filter, struct slice name, struct error *err)
{
    for (size_t type = 0; type < EVENT_TYPE_COUNT; type++) {
        if (slice_equal(name, slice_of(event_type_names[type]))) {
            filter->types[type] = true;
            return true;
        }
    }
    return FAIL_INVALID(err, "'%s' is not a type of event; write approval, deny, allow or change",
                        SHOWN(name));
}

static bool read_filter(const json_t *arguments, struct event_filter *filter, struct error *err)
{
    const char *types = NULL;
    if (!JSON_READ(arguments, err, {"type", JSON_KIND_STRING, &types},
                   {"sandbox", JSON_KIND_STRING, &filter->sandbox}))
        return false;
    for (size_t type = 0; type < EVENT_TYPE_COUNT; type++)
        filter->types[type] = !types;
    struct slice rest = slice_of(types);
    for (struct slice name; slice_next(&rest, ',', &name);) {
        if (!add_type(filter, name, err))
            return false;
    }
    return true;
}

static json_t *list_approvals(const struct event_stream *stream, struct error *err)
{
    json_auto_t *request = JSON_PACK("{s:s*}", "sandbox", stream->filter.sandbox);
    return control_call(stream->control, "approvals.list", request, stream->connection->uid, err);
}

/* All that a client needs after a gap: the pending approvals, and the revision in force. */
static bool append_present(const struct event_stream *stream, struct buf *out, struct error *err)
{
    if (stream->filter.types[EVENT_APPROVAL]) {
        json_auto_t *answer = list_approvals(stream, err);
        if (!answer && err->code != ERROR_NOT_FOUND) /* a sandbox that has gone has none */
            return false;
        const json_t *approvals = json_object_get(answer, "approvals");
        for (size_t i = 0; i < json_array_size(approvals); i++)
            event_append(out, event_type_names[EVENT_APPROVAL], json_array_get(approvals, i));
    }
    json_auto_t *ready = JSON_PACK("{s:I}", "revision", (json_int_t)news_revision(stream->control));
    event_append(out, "ready", ready);
    return !out->failed || FAIL(err, ERROR_INTERNAL, "no memory for the pending approvals");
}

static bool send_text(struct event_stream *stream, struct slice text)
{
    if (text.len)
        stream->next_heartbeat = clock_monotonic() + HEARTBEAT;
    return api_send(stream->connection, text);
}

static bool send_loss(struct event_stream *stream, uint64_t lost)
{
    struct error err;
    AUTO_BUF struct buf text = {0};
    json_auto_t *data = JSON_PACK("{s:I}", "count", (json_int_t)lost);
    event_append(&text, "lost", data);
    return append_present(stream, &text, &err) && send_text(stream, buf_slice(&text));
}

static bool send_waiting(struct event_stream *stream)
{
    struct delivery delivery = feed_take(stream->subscription);
    bool sent = send_text(stream, buf_slice(&delivery.events));
    buf_free(&delivery.events);
    stream->must_gather |= delivery.approval_held;
    return sent && (!delivery.lost || send_loss(stream, delivery.lost));
}

static bool do_what_is_due(struct event_stream *stream)
{
    if (stream->must_gather && clock_monotonic() >= stream->next_gather) {
        news_gather(stream->control);
        stream->must_gather = false;
        stream->next_gather = clock_monotonic() + GATHER_PAUSE;
    }
    return clock_monotonic() < stream->next_heartbeat ||
           send_text(stream, SLICE(": heartbeat\n\n"));
}

/* False if the client has gone or the API is stopping. */
static bool await_work(const struct event_stream *stream)
{
    int64_t until = stream->must_gather ? stream->next_gather : stream->next_heartbeat;
    int64_t wait = until - clock_monotonic();
    struct pollfd watched[] = {
        {.fd = stream->connection->fd}, /* a hang-up is reported unasked */
        {.fd = stream->connection->services->stop, .events = POLLIN},
        {.fd = feed_descriptor(stream->subscription), .events = POLLIN},
    };
    if (poll(watched, COUNT_OF(watched), wait > 0 ? (int)(wait / MILLISECOND) + 1 : 0) < 0)
        return errno == EINTR;
    return !watched[0].revents && !watched[1].revents;
}

/* After a send that failed nothing more is sent, as it may have broken off within an event. */
static void relay(struct event_stream *stream)
{
    while (await_work(stream)) {
        if (!send_waiting(stream) || !do_what_is_due(stream))
            return;
    }
    if (send_waiting(stream))
        send_text(stream, SLICE("event: end\ndata: {}\n\n"));
}

/* Listing refuses a sandbox that does not exist. It also stores what the workers hold, which
 * would otherwise come twice: as pending, and as new. */
static bool subscribe(struct event_stream *stream, struct error *err)
{
    json_auto_t *listed = list_approvals(stream, err);
    if (listed)
        stream->subscription =
            feed_subscribe(stream->connection->services->feed, &stream->filter, err);
    return stream->subscription != NULL;
}

bool events_stream(const struct api_request *request, struct error *err)
{
    struct event_stream stream = {.connection = request->connection,
                                  .control = request->connection->services->control};
    if (!read_filter(request->arguments, &stream.filter, err) || !subscribe(&stream, err))
        return false;
    struct buf start = {0};
    buf_append(&start, SLICE(STREAM_HEAD));
    bool accepted = append_present(&stream, &start, err);
    bool begun = accepted && send_text(&stream, buf_slice(&start));
    buf_free(&start);
    if (begun)
        relay(&stream);
    feed_unsubscribe(stream.subscription);
    return accepted;
}
