#include "policyctl/remote.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/home.h"
#include "common/progress.h"
#include "proxyd/http/h1_head.h"

#define READ_SIZE (64 * KIB)

static const struct http_limits reply_limits = {.head_bytes = 16 * KIB, .head_fields = 32};

struct reply {
    struct buf input;
    struct h1_head_reader reader;
    unsigned status; /* 0 until the head has come */
    uint64_t length; /* of the body */
};

static bool send_all(int fd, struct slice bytes, const struct descriptors *passed)
{
    while (bytes.len) {
        ssize_t sent = descriptors_send(fd, bytes, passed);
        if (sent < 0)
            return false;
        bytes = slice_skip(bytes, (size_t)sent);
        passed = NULL;
    }
    return true;
}

static bool send_request(int fd, const char *operation, const json_t *request,
                         const struct descriptors *passed)
{
    AUTO_BUF struct buf body = {.secret = true};
    AUTO_BUF struct buf head = {0};
    json_append(&body, request);
    buf_printf(&head,
               "POST /v1/operations/%s HTTP/1.1\r\nHost: postern\r\nPrefer: progress\r\n"
               "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
               operation, buf_len(&body));
    errno = ENOMEM;
    return !body.failed && !head.failed && send_all(fd, buf_slice(&head), passed) &&
           send_all(fd, buf_slice(&body), NULL);
}

static void relay_progress(const struct http_head *head)
{
    char text[128];
    const struct field *field = fields_find(&head->fields, SLICE("Progress"));
    if (field && slice_to_string(field->value, text, sizeof text))
        progress_relay(text);
}

/* Interim heads, which tell of a long job's progress, are passed over. False if it is no head that
 * a daemon would send. */
static bool read_head(struct reply *reply)
{
    struct arena arena = {0};
    struct http_head head = {0};
    enum h1_result result;
    while ((result = h1_read_response(&reply->reader, buf_slice(&reply->input), &reply_limits,
                                      SLICE("POST"), &arena, &head)) == H1_DONE &&
           head.status == 102) {
        relay_progress(&head);
        buf_consume(&reply->input, reply->reader.length);
        reply->reader = (struct h1_head_reader){0};
        head = (struct http_head){0};
    }
    arena_release(&arena);
    if (result != H1_DONE)
        return result == H1_MORE;
    reply->status = head.status;
    reply->length = head.length;
    buf_consume(&reply->input, reply->reader.length);
    return head.body == HTTP_BODY_SIZED;
}

/* False with errno set, to 0 if the daemon closed the connection. */
static bool receive_reply(int fd, struct reply *reply)
{
    while (!reply->status || buf_len(&reply->input) < reply->length) {
        char *room = buf_reserve(&reply->input, READ_SIZE);
        errno = room ? 0 : ENOMEM;
        ssize_t got = room ? TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE)) : -1;
        if (got <= 0)
            return false;
        buf_commit(&reply->input, (size_t)got);
        if (!reply->status && !read_head(reply)) {
            errno = EPROTO;
            return false;
        }
    }
    return true;
}

static enum remote_outcome explain_silence(int cause, bool delivered, int64_t patience,
                                           struct error *err)
{
    if (cause == EAGAIN) {
        error_set(err, ERROR_UNAVAILABLE,
                  "proxyd did not answer within %d seconds; see its log, and whether it is stopped",
                  (int)(patience / SECOND));
        return REMOTE_FAILED;
    }
    if (cause && cause != ECONNRESET && cause != EPIPE) {
        error_set(err, ERROR_INTERNAL, "cannot talk to proxyd: %s", strerror(cause));
        return REMOTE_FAILED;
    }
    /* A Unix socket is reset only when its peer closes with input still unread. */
    if (!delivered || cause == ECONNRESET) {
        error_set(err, ERROR_UNAVAILABLE, "proxyd is not taking requests; see its log");
        return REMOTE_UNREAD;
    }
    error_set(err, ERROR_UNAVAILABLE,
              "proxyd went away before it answered; see whether the command took effect");
    return REMOTE_LOST;
}

static json_t *parse_reply(const struct reply *reply, struct error *err)
{
    json_auto_t *body = json_parse(slice_head(buf_slice(&reply->input), reply->length), err);
    const char *code, *message;
    if (reply->status == 200 && json_is_object(body))
        return json_incref(body);
    if (body && json_unpack(body, "{s{ssss}}", "error", "code", &code, "message", &message) == 0)
        error_set(err, error_code_from_name(code), "%s", message);
    else
        error_set(err, ERROR_INTERNAL,
                  "proxyd's reply (status %u) is no answer; use the policyctl that came with it",
                  reply->status);
    return NULL;
}

static enum remote_outcome exchange(int fd, const char *operation, const json_t *request,
                                    const struct descriptors *passed, int64_t patience,
                                    json_t **answer, struct error *err)
{
    const struct timeval limit = {.tv_sec = patience / SECOND};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0)
        return explain_silence(errno, false, patience, err);

    /* A daemon that hangs up early may have said why, so that case goes on to read. */
    bool sent = send_request(fd, operation, request, passed);
    if (!sent && errno != EPIPE && errno != ECONNRESET)
        return explain_silence(errno, false, patience, err);

    struct reply reply = {0};
    enum remote_outcome outcome;
    if (receive_reply(fd, &reply)) {
        *answer = parse_reply(&reply, err);
        outcome = *answer ? REMOTE_ANSWERED : REMOTE_FAILED;
    } else {
        outcome = explain_silence(errno, sent, patience, err);
    }
    buf_free(&reply.input);
    return outcome;
}

enum remote_outcome remote_call(int fd, const char *operation, const json_t *request,
                                json_t **answer, struct error *err)
{
    return exchange(fd, operation, request, NULL, REMOTE_PATIENCE, answer, err);
}

enum remote_outcome remote_call_passing(int fd, const char *operation, const json_t *request,
                                        const struct descriptors *passed, json_t **answer,
                                        struct error *err)
{
    return exchange(fd, operation, request, passed, REMOTE_PATIENCE, answer, err);
}

json_t *remote_ask(const char *home, int64_t patience, const char *operation, const json_t *request,
                   struct error *err)
{
    int fd = home_connect(home, patience, err);
    if (fd < 0)
        return NULL;
    json_t *answer = NULL;
    enum remote_outcome outcome = exchange(fd, operation, request, NULL, patience, &answer, err);
    close(fd);
    return outcome == REMOTE_ANSWERED ? answer : NULL;
}
