#include "proxyd/egress/parent_talk.h"

#include <stdio.h>

#include "common/base64.h"
#include "proxyd/http/h1_write.h"
#include "proxyd/net/socks.h"

void parent_append_login(struct buf *out, const struct parent *parent)
{
    AUTO_BUF struct buf pair = {.secret = true};
    if (!parent_has_credentials(parent))
        return;
    buf_printf(&pair, "%s:%s", parent->user, parent->password);
    buf_append_string(out, "Basic ");
    base64_encode(out, buf_slice(&pair));
    out->failed |= pair.failed;
}

void parent_talk_start(struct parent_talk *talk, struct buf *out)
{
    char text[DESTINATION_TEXT_SIZE];
    out->secret = true;
    if (!parent_speaks_http(talk->parent)) {
        talk->step = TALK_AWAITS_METHOD;
        socks_write_offer(out, parent_has_credentials(talk->parent));
        return;
    }
    talk->step = TALK_AWAITS_STATUS;
    destination_format(&talk->target, text);
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", text, text);
    if (parent_has_credentials(talk->parent)) {
        buf_append_string(out, "Proxy-Authorization: ");
        parent_append_login(out, talk->parent);
        buf_append_string(out, "\r\n");
    }
    buf_append_string(out, "\r\n");
}

static enum talk_result fail(struct parent_talk *talk, const char *fault)
{
    (void)snprintf(talk->fault, sizeof talk->fault, "%s", fault);
    return TALK_FAILED;
}

const char *parent_advice(unsigned status)
{
    return status == 407 ? "; check the credentials in upstream.proxy" : "";
}

/* The length of the head at the start of `input`, or 0 while it is unfinished. */
static size_t head_length(struct slice input)
{
    struct slice rest = input;
    for (struct slice line; slice_cut(rest, '\n', &line, &rest);) {
        if (slice_trim(line).len == 0)
            return input.len - rest.len;
    }
    return 0;
}

/* Only the status counts: a 2xx has no body, whatever its fields say (RFC 9110 §9.3.6). */
static enum talk_result hear_status(struct parent_talk *talk, struct buf *in)
{
    const struct slice version = SLICE("HTTP/1.");
    uint64_t status = 100;
    while (status / 100 == 1) {
        struct slice input = buf_slice(in);
        size_t length = head_length(slice_head(input, talk->most_bytes));
        if (!slice_starts_with(version, slice_head(input, version.len)))
            return fail(talk, "does not answer in HTTP; check the scheme in upstream.proxy");
        if (!length)
            return input.len > talk->most_bytes ? fail(talk, "sent a head over limits.head_bytes")
                                                : TALK_MORE;
        struct slice code = slice_head(slice_skip(slice_head(input, length), version.len + 2), 3);
        if (!slice_to_uint(code, 999, &status))
            return fail(talk, "answered with no status");
        buf_consume(in, length);
    }
    if (status / 100 == 2)
        return TALK_DONE;
    (void)snprintf(talk->fault, sizeof talk->fault, "answered %u%s", (unsigned)status,
                   parent_advice((unsigned)status));
    return TALK_FAILED;
}

static enum talk_result hear_reply(struct parent_talk *talk, struct buf *in)
{
    struct socks_message reply;
    struct slice input = buf_slice(in);
    /* Some servers close after a failure's code, without the address that should follow. */
    if (input.len >= 2 && input.ptr[0] == SOCKS_VERSION && input.ptr[1] != SOCKS_SUCCEEDED) {
        (void)snprintf(talk->fault, sizeof talk->fault, "answered \"%s\"",
                       socks_code_text((uint8_t)input.ptr[1]));
        return TALK_TARGET_FAILED;
    }
    enum socks_result result = socks_read_addressed(input, &reply);
    if (result != SOCKS_DONE)
        return result == SOCKS_MORE ? TALK_MORE : fail(talk, "sent a malformed SOCKS5 reply");
    buf_consume(in, reply.length);
    return TALK_DONE;
}

/* The two-byte answer to our offer or to our login. */
static enum talk_result hear_answer(struct parent_talk *talk, struct slice answer, struct buf *out)
{
    const struct parent *parent = talk->parent;
    bool to_offer = talk->step == TALK_AWAITS_METHOD;
    if (to_offer && answer.ptr[0] != SOCKS_VERSION)
        return fail(talk, "does not answer in SOCKS5; check the scheme in upstream.proxy");
    if (to_offer && answer.ptr[1] == SOCKS_METHOD_PASSWORD && parent_has_credentials(parent)) {
        out->secret = true;
        socks_write_login(out, slice_of(parent->user), slice_of(parent->password));
        talk->step = TALK_AWAITS_LOGIN;
    } else if (answer.ptr[1] == 0) { /* it needs no login, or has accepted ours */
        socks_write_connect(out, &talk->target);
        talk->step = TALK_AWAITS_REPLY;
    } else {
        return fail(talk, "refused the login; check the credentials in upstream.proxy");
    }
    return TALK_MORE;
}

enum talk_result parent_talk_hear(struct parent_talk *talk, struct buf *in, struct buf *out)
{
    if (talk->step == TALK_AWAITS_STATUS)
        return hear_status(talk, in);
    while (talk->step != TALK_AWAITS_REPLY) {
        if (buf_len(in) < 2)
            return TALK_MORE;
        if (hear_answer(talk, buf_slice(in), out) == TALK_FAILED)
            return TALK_FAILED;
        buf_consume(in, 2);
    }
    return hear_reply(talk, in);
}

void parent_write_request(struct buf *out, const struct http_head *head,
                          const struct destination *destination, const char *login)
{
    char text[DESTINATION_TEXT_SIZE];
    AUTO_BUF struct buf url = {.secret = true};
    struct slice authority = destination_format(destination, text);
    if (destination->port == 80)
        authority.len -= strlen(":80");
    buf_printf(&url, "http://%.*s", SLICE_ARG(authority));
    if (!slice_equal(head->target, SLICE("*"))) /* RFC 9112 §3.2.4 */
        buf_append(&url, head->target);
    struct http_head absolute = *head;
    absolute.target = buf_slice(&url);
    h1_write_request(out, &absolute);
    out->failed |= url.failed;
    /* The answer to TRACE is the request, password and all. */
    if (!login[0] || out->failed || slice_equal_fold(head->method, SLICE("TRACE")))
        return;
    buf_truncate(out, buf_len(out) - strlen("\r\n"));
    buf_printf(out, "Proxy-Authorization: %s\r\n\r\n", login);
}

bool parent_refused(const struct http_head *response)
{
    return response->status == 407 ||
           (response->status >= 400 && fields_find(&response->fields, SLICE("x-squid-error")));
}
