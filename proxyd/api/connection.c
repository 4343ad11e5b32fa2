#include "proxyd/api/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/progress.h"
#include "proxyd/api/arguments.h"
#include "proxyd/api/routes.h"
#include "proxyd/http/h1_head.h"

#define BODY_LIMIT (176 * MIB) /* the largest policy file, in base64 */
#define READ_SIZE (64 * KIB)
#define LAST_CHANCE SECOND /* for a reply that is under way when the API stops */

enum {
    STALL_MS = 30000, /* within a message; between messages a client may rest for ever */
};

static const unsigned error_statuses[] = {
    [ERROR_INTERNAL] = 500, [ERROR_INVALID] = 400,    [ERROR_NOT_FOUND] = 404,
    [ERROR_CONFLICT] = 409, [ERROR_HOME_TAKEN] = 503, [ERROR_UNAVAILABLE] = 503,
};

bool api_wait(const struct api_services *services, int fd, short events, int timeout_ms)
{
    struct pollfd watched[] = {{.fd = fd, .events = events},
                               {.fd = services->stop, .events = POLLIN}};
    int ready;
    do {
        ready = poll(watched, COUNT_OF(watched), timeout_ms);
    } while (ready < 0 && errno == EINTR);
    return ready > 0 && !watched[1].revents;
}

static bool receive(struct api_connection *connection)
{
    int timeout_ms = buf_len(&connection->input) ? STALL_MS : -1;
    if (!api_wait(connection->services, connection->fd, POLLIN, timeout_ms))
        return false;
    char *room = buf_reserve(&connection->input, READ_SIZE);
    ssize_t count =
        room ? descriptors_receive(connection->fd, room, READ_SIZE, &connection->passed) : 0;
    if (count > 0)
        buf_commit(&connection->input, (size_t)count);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

/* `*until` is 0 until the client has stalled or the API is stopping. */
static bool await_room(const struct api_connection *connection, int64_t *until)
{
    if (!*until && api_wait(connection->services, connection->fd, POLLOUT, STALL_MS))
        return true;
    if (!*until)
        *until = clock_monotonic() + LAST_CHANCE;
    int left_ms = (int)((*until - clock_monotonic()) / MILLISECOND);
    return left_ms > 0 && poll(&(struct pollfd){connection->fd, POLLOUT}, 1, left_ms) > 0;
}

bool api_send(const struct api_connection *connection, struct slice bytes)
{
    int64_t until = 0;
    while (bytes.len) {
        ssize_t count = send(connection->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
        if (count >= 0)
            bytes = slice_skip(bytes, (size_t)count);
        else if (errno != EAGAIN || !await_room(connection, &until))
            return false;
    }
    return true;
}

/* Takes over `body`. `fields` are whole lines. */
static bool send_json(const struct api_connection *connection, unsigned status, json_t *body,
                      const char *fields)
{
    struct slice reason = http_reason(status);
    AUTO_BUF struct buf head = {0};
    AUTO_BUF struct buf text = {.secret = true};
    json_append(&text, body);
    json_decref(body);
    buf_append_byte(&text, '\n');
    buf_printf(
        &head,
        "HTTP/1.1 %u %.*s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n%s%s\r\n",
        status, SLICE_ARG(reason), buf_len(&text), fields,
        connection->keep_alive ? "" : "Connection: close\r\n");
    return !head.failed && !text.failed && api_send(connection, buf_slice(&head)) &&
           (connection->head_only || api_send(connection, buf_slice(&text)));
}

bool api_answer(const struct api_connection *connection, json_t *answer)
{
    return send_json(connection, 200, answer, "");
}

bool api_refuse(struct api_connection *connection, unsigned status, const char *message)
{
    struct error err;
    error_set(&err, status == 503 ? ERROR_UNAVAILABLE : ERROR_INVALID, "%s", message);
    connection->keep_alive = false;
    send_json(connection, status, control_error_to_json(&err), "");
    return false;
}

static bool read_head(struct api_connection *connection, struct h1_head_reader *reader,
                      struct arena *arena, struct http_head *head)
{
    static const struct http_limits limits = {.head_bytes = 16 * KIB, .head_fields = 64};
    enum h1_result result = H1_MORE;
    if (!buf_len(&connection->input) && !receive(connection))
        return false;
    do {
        result = h1_read_request(reader, buf_slice(&connection->input), &limits, arena, head);
    } while (result == H1_MORE && receive(connection));
    if (result == H1_BAD)
        return api_refuse(connection, reader->fault.status, reader->fault.cause);
    return result == H1_DONE;
}

static bool read_body(struct api_connection *connection, const struct http_head *head,
                      size_t head_length)
{
    if (head->body == HTTP_BODY_STREAMED)
        return api_refuse(connection, 411, "the body is chunked; send it with a Content-Length");
    if (head->length > BODY_LIMIT)
        return api_refuse(connection, 413, "the body is over 176 MiB; send it in several requests");
    if (fields_have_token(&head->fields, SLICE("Expect"), SLICE("100-continue")) &&
        !api_send(connection, SLICE("HTTP/1.1 100 Continue\r\n\r\n")))
        return false;
    while (buf_len(&connection->input) < head_length + head->length) {
        if (!receive(connection))
            return false;
    }
    return true;
}

/* A change must not wait for a client, so a report that finds no room is dropped. A Unix socket
 * takes so few bytes whole or not at all. */
static void send_progress(void *context, const char *text)
{
    const struct api_connection *connection = context;
    AUTO_FREE char *head = xformat("HTTP/1.1 102 Processing\r\nProgress: %s\r\n\r\n", text);
    (void)send(connection->fd, head, strlen(head), MSG_NOSIGNAL);
}

static bool send_error(const struct api_connection *connection, const struct error *err,
                       json_t *particulars)
{
    json_t *body = control_error_to_json(err);
    if (particulars)
        json_object_update(json_object_get(body, "error"), particulars);
    return send_json(connection, error_statuses[err->code], body, "");
}

static bool send_no_route(const struct api_connection *connection, const struct http_head *head)
{
    struct error err;
    AUTO_BUF struct buf methods = {0};
    api_explain_no_route(head, &methods, &err);
    if (!buf_len(&methods))
        return send_error(connection, &err, NULL);
    AUTO_FREE char *allow = xformat("Allow: %s\r\n", buf_string(&methods));
    return send_json(connection, 405, control_error_to_json(&err), allow);
}

/* False if the connection is spent. */
static bool dispatch(struct api_connection *connection, const struct http_head *head,
                     struct slice body)
{
    struct error err;
    const struct api_route *route = api_find_route(head);
    if (!route)
        return send_no_route(connection, head);
    json_auto_t *arguments = api_read_arguments(route->path, head, body, &err);
    if (!arguments)
        return send_error(connection, &err, NULL);
    const struct api_request request = {connection, head, arguments};
    if (route->take)
        return !route->take(&request, &err) && send_error(connection, &err, NULL);

    if (fields_have_token(&head->fields, SLICE("Prefer"), SLICE("progress")))
        progress_listen(send_progress, connection);
    json_auto_t *particulars = NULL;
    json_t *answer = api_run_route(route, &request, &particulars, &err);
    progress_listen(NULL, NULL);
    return answer ? api_answer(connection, answer) : send_error(connection, &err, particulars);
}

/* True if the connection can carry another request. */
static bool serve_request(struct api_connection *connection, struct arena *arena)
{
    struct h1_head_reader reader = {0};
    struct http_head head = {0};
    if (!read_head(connection, &reader, arena, &head) ||
        !read_body(connection, &head, reader.length))
        return false;
    connection->keep_alive = reader.keep_alive && !reader.http_1_0;
    connection->head_only = http_method_is(&head, "HEAD");
    struct slice body = slice_skip(buf_slice(&connection->input), reader.length);
    bool open = dispatch(connection, &head, slice_head(body, head.length));
    connection->head_only = false;
    buf_consume(&connection->input, reader.length + head.length);
    if (!buf_len(&connection->input))
        buf_free(&connection->input);
    return open && connection->keep_alive;
}

void api_serve(struct api_connection *connection)
{
    connection->input.secret = true;
    for (bool open = true; open;) {
        struct arena arena = {0};
        open = serve_request(connection, &arena);
        descriptors_close(&connection->passed);
        arena_release(&arena);
    }
    buf_free(&connection->input);
    close(connection->fd);
}
