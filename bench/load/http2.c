/* HTTP/2 on a client's connection. A stream that ends is replaced until the deadline. */
#include "bench/load/load.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_BYTES = 16 * 1024 * 1024,
    WRITE_BYTES = 64 * 1024
};

static void require(ssize_t result)
{
    if (result < 0)
        errx(1, "HTTP/2: %s", nghttp2_strerror((int)result));
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static void open_stream(struct client *client)
{
    const struct run *run = client->run;
    const nghttp2_nv fields[] = {
        field(":method", "GET"),           field(":scheme", "https"),
        field(":path", run->target),       field(":authority", run->authority),
        field("user-agent", "bench-load"), field("accept", "*/*"),
    };
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        errx(1, "out of memory");
    *exchange = (struct exchange){.start = ev_time()};
    require(nghttp2_submit_request(client->session, NULL, fields, sizeof fields / sizeof *fields,
                                   NULL, exchange));
    client->open_streams++;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    (void)session, (void)frame, (void)name_length, (void)value_length, (void)flags, (void)context;
    if (strcmp((const char *)name, ":status") == 0 && strcmp((const char *)value, "200") != 0)
        errx(1, "expected 200, but got %s", (const char *)value);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t length, void *context)
{
    (void)flags;
    const struct client *client = context;
    tally_body(client->run, nghttp2_session_get_stream_user_data(session, stream), data, length);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t error, void *context)
{
    struct client *client = context;
    struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (error != NGHTTP2_NO_ERROR)
        errx(1, "a stream was reset: %s", nghttp2_http2_strerror(error));
    client->open_streams--;
    if (tally_response(client->run, exchange))
        open_stream(client);
    free(exchange);
    return 0;
}

/* Frames leave together, as a real client's do. */
static void flush(struct client *client)
{
    static uint8_t frames[WRITE_BYTES];
    size_t length = 0;
    const uint8_t *frame = NULL;
    for (ssize_t count; (count = nghttp2_session_mem_send(client->session, &frame)) != 0;) {
        require(count);
        if ((size_t)count > sizeof frames - length)
            errx(1, "too many streams at once");
        memcpy(frames + length, frame, (size_t)count);
        length += (size_t)count;
    }
    if (length)
        client_send(client, frames, length);
}

static void open_session(struct client *client)
{
    const unsigned char *protocol = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(client->tls, &protocol, &length);
    if (length == 0)
        errx(1, "the proxy did not agree to HTTP/2");

    nghttp2_session_callbacks *callbacks = NULL;
    require(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    require(nghttp2_session_client_new(&client->session, callbacks, client));
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES};
    require(nghttp2_submit_settings(client->session, 0, &window, 1));
    require(nghttp2_session_set_local_window_size(client->session, 0, 0, WINDOW_BYTES));
}

void http2_begin(struct client *client)
{
    if (!client->session)
        open_session(client);
    client->stage = MULTIPLEXING;
    while (client->open_streams < client->run->plan.streams)
        open_stream(client);
    flush(client);
}

void http2_read(struct client *client)
{
    static char data[READ_BYTES];
    for (size_t length; (length = client_receive(client, data, sizeof data)) > 0;)
        require(nghttp2_session_mem_recv(client->session, (const uint8_t *)data, length));
    flush(client);
    if (client->open_streams == 0)
        ev_io_stop(EV_DEFAULT, &client->readable);
}
