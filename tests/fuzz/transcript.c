#include "tests/fuzz/transcript.h"

#include <llhttp.h>
#include <stdio.h>

void transcript_free(struct transcript *transcript)
{
    buf_free(&transcript->text);
    buf_free(&transcript->cookies);
    buf_free(&transcript->body);
}

void transcript_note_number(struct transcript *transcript, const char *label, uint64_t number)
{
    buf_append_string(&transcript->text, label);
    buf_append_byte(&transcript->text, ' ');
    buf_append_uint(&transcript->text, number);
    buf_append_byte(&transcript->text, '\n');
}

void transcript_note(struct transcript *transcript, const char *label, struct slice value)
{
    transcript_note_number(transcript, label, value.len);
    buf_append(&transcript->text, value);
    buf_append_byte(&transcript->text, '\n');
}

void transcript_field(struct transcript *transcript, struct slice name, struct slice value)
{
    if (slice_equal(name, SLICE("cookie"))) {
        for (struct slice cookie; slice_next(&value, ';', &cookie);) {
            buf_append(&transcript->cookies, slice_trim(cookie));
            buf_append_byte(&transcript->cookies, ';');
        }
    } else if (!slice_equal_fold(name, SLICE("content-length"))) {
        transcript_note(transcript, "name", name);
        transcript_note(transcript, "value", value);
    }
}

static void note_gathered(struct transcript *transcript, const char *label, struct buf *gathered)
{
    transcript_note(transcript, label, buf_slice(gathered));
    buf_truncate(gathered, 0);
}

void transcript_end_head(struct transcript *transcript, bool upgrades)
{
    note_gathered(transcript, "cookies", &transcript->cookies);
    transcript_note_number(transcript, "upgrades", upgrades);
}

void transcript_end_message(struct transcript *transcript)
{
    note_gathered(transcript, "cookies", &transcript->cookies);
    note_gathered(transcript, "body", &transcript->body);
}

void transcript_require_equal(struct slice expected, struct slice got)
{
    if (!slice_equal(expected, got))
        (void)fprintf(stderr, "== expected\n%.*s== got\n%.*s", SLICE_ARG(expected), SLICE_ARG(got));
    INVARIANT(slice_equal(expected, got));
}

/* llhttp is given all its input at once, so each of these spans comes whole. */
struct reading {
    struct transcript *transcript;
    enum transcript_kind kind;
    struct slice name, value, reason;
    bool in_trailers;
};

static struct reading *reading_of(const llhttp_t *parser)
{
    return parser->data;
}

static int on_method(llhttp_t *parser, const char *at, size_t length)
{
    transcript_note(reading_of(parser)->transcript, "method", (struct slice){at, length});
    return 0;
}

static int on_url(llhttp_t *parser, const char *at, size_t length)
{
    transcript_note(reading_of(parser)->transcript, "target", (struct slice){at, length});
    return 0;
}

static int on_reason(llhttp_t *parser, const char *at, size_t length)
{
    reading_of(parser)->reason = (struct slice){at, length};
    return 0;
}

static int on_status_line(llhttp_t *parser)
{
    struct reading *reading = reading_of(parser);
    transcript_note_number(reading->transcript, "status", parser->status_code);
    transcript_note(reading->transcript, "reason", slice_trim(reading->reason));
    return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    reading_of(parser)->name = (struct slice){at, length};
    reading_of(parser)->value = SLICE("");
    return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    reading_of(parser)->value = slice_trim((struct slice){at, length});
    return 0;
}

/* The encoder's own fields show in how the message is framed. */
static int on_field(llhttp_t *parser)
{
    const struct reading *reading = reading_of(parser);
    bool frames = slice_equal(reading->name, SLICE("Connection")) ||
                  slice_equal(reading->name, SLICE("Transfer-Encoding")) ||
                  slice_equal(reading->name, SLICE("Upgrade"));
    if (!frames || reading->in_trailers)
        transcript_field(reading->transcript, reading->name, reading->value);
    return 0;
}

/* These two may give a length and have no body, which llhttp leaves its caller to know. */
static int on_head(llhttp_t *parser)
{
    struct reading *reading = reading_of(parser);
    transcript_end_head(reading->transcript, parser->upgrade);
    reading->in_trailers = true;
    /* The guest would wait for a close that never comes. */
    if (reading->kind == TRANSCRIPT_RESPONSES && llhttp_message_needs_eof(parser))
        INVARIANT(parser->flags & F_CONNECTION_CLOSE);
    return reading->kind == TRANSCRIPT_RESPONSES_TO_HEAD || parser->status_code == 304;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    buf_append(&reading_of(parser)->transcript->body, (struct slice){at, length});
    return 0;
}

static int on_message(llhttp_t *parser)
{
    struct reading *reading = reading_of(parser);
    transcript_end_message(reading->transcript);
    *reading = (struct reading){reading->transcript, reading->kind};
    return 0;
}

void transcript_by_llhttp(struct transcript *transcript, enum transcript_kind kind,
                          struct slice wire)
{
    static const llhttp_settings_t settings = {
        .on_method = on_method,
        .on_url = on_url,
        .on_status = on_reason,
        .on_status_complete = on_status_line,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_field,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_message,
    };
    struct reading reading = {transcript, kind};
    llhttp_t parser;
    llhttp_init(&parser, kind == TRANSCRIPT_REQUESTS ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser.data = &reading;
    llhttp_errno_t error = llhttp_execute(&parser, wire.ptr, wire.len);
    if (error == HPE_PAUSED_UPGRADE && llhttp_get_error_pos(&parser) == wire.ptr + wire.len)
        return;
    if (error != HPE_OK || llhttp_finish(&parser) != HPE_OK)
        transcript_note(transcript, "error", slice_of(llhttp_get_error_reason(&parser)));
}

bool transcript_llhttp_knows(struct slice method)
{
    /* Those after SOURCE are HTTP/2's preface and RTSP's. */
    for (int known = HTTP_DELETE; known <= HTTP_SOURCE; known++) {
        if (slice_equal(method, slice_of(llhttp_method_name((llhttp_method_t)known))))
            return true;
    }
    return false;
}
