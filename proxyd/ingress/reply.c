#include "proxyd/ingress/reply.h"

#include <stdio.h>

#include "proxyd/control/approval.h"
#include "proxyd/http/h1_write.h"

/* RFC 9110 §12.4.2. The weight may follow other parameters. */
static bool weighs_nothing(struct slice parameters)
{
    struct slice parameter;
    while (slice_next(&parameters, ';', &parameter)) {
        parameter = slice_trim(parameter);
        if (parameter.len >= strlen("q=0") &&
            slice_equal_fold(parameter, slice_head(SLICE("q=0.000"), parameter.len)))
            return true;
    }
    return false;
}

bool reply_wants_json(const struct http_head *request)
{
    const struct field *accept = fields_find(&request->fields, SLICE("accept"));
    struct slice ranges = accept ? accept->value : (struct slice){0};
    struct slice range;
    while (slice_next(&ranges, ',', &range)) {
        struct slice parameters;
        slice_cut(range, ';', &range, &parameters);
        if (slice_equal_fold(slice_trim(range), SLICE("application/json")))
            return !weighs_nothing(parameters);
    }
    return false;
}

static struct reply start(unsigned status, const char *error, const char *details)
{
    struct reply reply = {.status = status, .error = error};
    (void)snprintf(reply.details, sizeof reply.details, "%s", details);
    /* It goes inside a quoted string of printable ASCII (RFC 8941 §3.3.3). */
    for (char *c = reply.details; *c; c++) {
        if ((uint8_t)*c < ' ' || (uint8_t)*c > '~' || *c == '"' || *c == '\\')
            *c = '?';
    }
    return reply;
}

/* The answer of `check`, which leaves no approval itself, with the one that this refusal left. */
static json_t *denial_to_json(const struct ruling *ruling)
{
    struct approval_draft draft;
    json_t *answer = ruling_to_json(ruling);
    if (answer && approval_from_ruling(ruling, &draft))
        json_object_set_new(answer, "approval",
                            json_pack("{s:s}", "approval_request_id", draft.approval.id));
    return answer;
}

struct reply reply_for_denial(const struct ruling *ruling, bool json)
{
    bool by_address = ruling->verdict.kind == DENY_GUARD;
    struct reply reply =
        start(403, by_address ? "destination_ip_prohibited" : "http_request_denied",
              verdict_reason(&ruling->verdict));
    json_t *answer = json ? denial_to_json(ruling) : NULL;
    reply.json = answer != NULL;
    if (answer) {
        json_append(&reply.body, answer);
        buf_append_byte(&reply.body, '\n');
        json_decref(answer);
    } else {
        ruling_explain(ruling, &reply.body);
    }
    return reply;
}

struct reply reply_for_trouble(const struct trouble *trouble)
{
    struct reply reply = start(trouble_status(trouble), trouble_name(trouble), trouble->cause);
    buf_printf(&reply.body, "The proxy could not complete the request: %s\n", trouble->cause);
    return reply;
}

struct reply reply_for_fault(unsigned status, const char *cause)
{
    bool denied = status == 403 || status == 407;
    struct reply reply =
        start(status, denied ? "http_request_denied" : "http_request_error", cause);
    buf_printf(&reply.body, "The proxy refused the request: %s\n", cause);
    return reply;
}

struct reply reply_for_last_hop(void)
{
    return start(200, "proxy_internal_response", "Max-Forwards is 0");
}

/* A head, with the room that its fields need. */
struct reply_head {
    struct http_head head;
    struct field fields[6];
    char status[384];
    char length[24];
};

static void make_head(const struct reply *reply, struct reply_head *made)
{
    size_t length = buf_len(&reply->body);
    (void)snprintf(made->status, sizeof made->status, "postern; error=%s; details=\"%s\"",
                   reply->error, reply->details);
    (void)snprintf(made->length, sizeof made->length, "%zu", length);
    const char *type = reply->json ? "application/json" : "text/plain; charset=utf-8";
    const struct field fields[COUNT_OF(made->fields)] = {
        {SLICE("Proxy-Status"), slice_of(made->status)},
        {SLICE("Content-Type"), slice_of(type)},
        {SLICE("Content-Length"), slice_of(made->length)},
        {SLICE("Cache-Control"), SLICE("no-store")},
        {SLICE("X-Content-Type-Options"), SLICE("nosniff")},
        {SLICE("Proxy-Authenticate"), SLICE("Basic realm=\"postern\"")},
    };
    memcpy(made->fields, fields, sizeof fields);
    made->head = (struct http_head){
        .status = reply->status,
        .fields = {made->fields, COUNT_OF(fields) - (reply->status != 407), COUNT_OF(fields)},
        .body = length ? HTTP_BODY_SIZED : HTTP_BODY_NONE,
        .length = length,
    };
}

void reply_send(struct reply *reply, struct stream *stream)
{
    struct reply_head made;
    make_head(reply, &made);
    stream_send_head(stream, &made.head);
    (void)!stream_send_data(stream, buf_slice(&reply->body));
    stream_send_end(stream, NULL);
    stream_close(stream, NULL);
    buf_free(&reply->body);
}

void reply_answer(struct reply *reply, struct stream *guest)
{
    /* A codec sends no event from inside one, so this end needs none. */
    struct stream ours = {0};
    stream_join(&ours, guest);
    reply_send(reply, &ours);
}

void reply_write_last(struct reply *reply, struct buf *out)
{
    struct reply_head made;
    make_head(reply, &made);
    h1_write_response(out, &made.head, (struct h1_hop){.close = true});
    buf_append(out, buf_slice(&reply->body));
    buf_free(&reply->body);
}
