#include "audit/record.h"

#include "audit/line.h"
#include "common/clock.h"
#include "common/text.h"

/* How much of a guest's text a record keeps. */
enum {
    METHOD_LIMIT = 32,
    HOST_LIMIT = 300, /* any valid host and port fits */
    REASON_LIMIT = 1024,
    PATH_LIMIT = 2048,
};

/* A batch keeps its memory between flushes, unless a burst grew it past this. */
#define KEPT_BATCH_SIZE (256 * KIB)

bool audit_batch_flush(struct audit_batch *batch)
{
    if (batch->count == 0)
        return true;
    struct error err; /* the writer logs its own failures */
    bool ok = !batch->lines.failed &&
              audit_writer_append(batch->writer, buf_slice(&batch->lines), batch->count, &err);
    batch->count = 0;
    buf_truncate(&batch->lines, 0);
    if (batch->lines.size > KEPT_BATCH_SIZE)
        buf_free(&batch->lines);
    return ok;
}

void audit_batch_free(struct audit_batch *batch)
{
    buf_free(&batch->lines);
    batch->count = 0;
}

/* At most `limit` bytes, not ending inside a character. */
static struct slice cut(struct slice text, size_t limit)
{
    if (text.len <= limit)
        return text;
    for (size_t back = 1; back < 4; back++) {
        if (text_utf8_length(slice_skip(text, limit - back)) > back)
            return slice_head(text, limit - back);
    }
    return slice_head(text, limit);
}

/* A string that ends in "..." if it was cut. `opening` holds its first quote. */
static void add_bounded(struct buf *out, struct slice opening, struct slice text, size_t limit)
{
    buf_append(out, opening);
    line_escape(out, cut(text, limit));
    if (text.len > limit)
        buf_append(out, SLICE("..."));
    buf_append_byte(out, '"');
}

static struct slice before_byte(struct slice text, char byte)
{
    const char *found = text.len ? memchr(text.ptr, byte, text.len) : NULL;
    return found ? slice_head(text, (size_t)(found - text.ptr)) : text;
}

static struct slice without_query(struct slice text)
{
    return before_byte(before_byte(text, '?'), '#');
}

/* A malformed host may be a whole URL, whose password and query must not be recorded. */
static void add_host(struct buf *out, struct slice opening, struct slice host)
{
    host = without_query(host);
    const char *at = host.len ? memrchr(host.ptr, '@', host.len) : NULL;
    add_bounded(out, opening, at ? slice_skip(host, (size_t)(at - host.ptr)) : host, HOST_LIMIT);
}

/* Empty for a target that has no path, such as an authority. */
static struct slice path_of(struct slice target)
{
    target = without_query(target);
    if (slice_starts_with(target, SLICE("/")) || slice_equal(target, SLICE("*")))
        return target;
    size_t scheme = slice_find(target, SLICE("://"));
    bool is_url = scheme != SIZE_MAX;
    if (is_url)
        target = slice_skip(target, scheme + strlen("://"));
    target = slice_skip(target, before_byte(target, '/').len);
    return is_url && target.len == 0 ? SLICE("/") : target;
}

static void add_verdict(struct buf *out, const struct verdict *verdict)
{
    if (verdict->allowed && !verdict->observed) {
        buf_append(out, verdict->approved
                            ? SLICE(MEMBER("decision") "\"AUDIT_DECISION_APPROVAL_ALLOW\"")
                            : SLICE(MEMBER("decision") "\"AUDIT_DECISION_ALLOW\""));
    } else {
        buf_append(out, verdict->kind == DENY_APPROVAL
                            ? SLICE(MEMBER("decision") "\"AUDIT_DECISION_APPROVAL_REQUIRED\"")
                            : SLICE(MEMBER("decision") "\"AUDIT_DECISION_DENY\""));
        line_string(out, MEMBER("deny_kind"), deny_kind_name(verdict->kind));
        add_bounded(out, SLICE(MEMBER("deny_reason") "[\""), slice_of(verdict_reason(verdict)),
                    REASON_LIMIT);
        buf_append_byte(out, ']');
    }
    buf_append(out, verdict->observed ? SLICE(MEMBER("enforcement_mode") "\"audit\"")
                                      : SLICE(MEMBER("enforcement_mode") "\"enforce\""));
    line_string(out, MEMBER("rule"), verdict_rule(verdict));
    line_string(out, MEMBER("origin"), verdict_origin(verdict));
}

static void add_destination(struct buf *out, const struct audit_subject *subject)
{
    char address[ADDRESS_TEXT_SIZE];
    const struct place place = geo_place(subject->geo, subject->address);
    line_string(out,
                MEMBER("destination") "{\"address\":", address_format(subject->address, address));
    if (place.country[0])
        line_string(out, MEMBER("country"), place.country);
    if (place.asn)
        line_number(out, MEMBER("asn"), place.asn);
    buf_append_byte(out, '}');
}

static void add_subject(struct buf *out, const struct audit_subject *subject)
{
    char address[ADDRESS_TEXT_SIZE];
    add_host(out, SLICE(MEMBER("resource_id") "\""), subject->resource);
    line_string(out, MEMBER("sandbox"), subject->sandbox);
    line_string(out, MEMBER("sandbox_uid"), subject->sandbox_uid);
    if (subject->source)
        line_string(out, MEMBER("source"), address_format(subject->source, address));
    line_string(out, MEMBER("connection_id"), subject->connection_id);
    line_string(out, MEMBER("proxy_type"), subject->proxy_type);
    line_number(out, MEMBER("policy_revision"), subject->policy_revision);
    if (subject->address)
        add_destination(out, subject);
}

static void begin_decision(struct audit_batch *batch, struct slice kind,
                           const struct audit_subject *subject, const struct verdict *verdict)
{
    batch->count++;
    line_begin(&batch->lines, audit_writer_identity(batch->writer), subject->time, kind);
    add_verdict(&batch->lines, verdict);
    if (subject->approval_id) {
        line_string(&batch->lines,
                    MEMBER("approval") "{\"approval_request_id\":", subject->approval_id);
        buf_append_byte(&batch->lines, '}');
    }
    add_subject(&batch->lines, subject);
}

void audit_record_connection(struct audit_batch *batch, const struct audit_subject *subject,
                             const struct verdict *verdict)
{
    begin_decision(batch, RECORD_KIND("EVALUATION", "network_egress"), subject, verdict);
    buf_append(&batch->lines, SLICE(MEMBER("network_egress") "{\"protocol\":\"tcp\"}}\n"));
}

void audit_record_dns_query(struct audit_batch *batch, const struct audit_subject *subject,
                            const struct verdict *verdict, struct slice name, const char *type)
{
    begin_decision(batch, RECORD_KIND("EVALUATION", "dns_query"), subject, verdict);
    add_bounded(&batch->lines, SLICE(MEMBER("dns_query") "{\"name\":\""), name, HOST_LIMIT);
    line_string(&batch->lines, MEMBER("type"), type);
    buf_append(&batch->lines, SLICE("}}\n"));
}

static void add_credential(struct buf *out, const char *opening, const struct injection *outcome)
{
    buf_append_string(out, opening);
    line_string(out, "{\"name\":", outcome->name);
    buf_append_string(out,
                      outcome->injected ? MEMBER("injected") "true" : MEMBER("injected") "false");
    line_string(out, MEMBER("reason"), outcome->reason);
    buf_append_byte(out, '}');
}

static void add_credentials(struct buf *out, const struct injection *first)
{
    const struct injection *others = first->next;
    add_credential(out, MEMBER("credential"), first);
    for (const struct injection *other = others; other; other = other->next)
        add_credential(out, other == others ? MEMBER("other_credentials") "[" : ",", other);
    if (others)
        buf_append_byte(out, ']');
}

/* `opening` begins the payload and its method. */
static void add_request(struct buf *out, struct slice opening, const struct audit_request *request)
{
    struct slice path = path_of(request->target);
    add_bounded(out, opening, request->method.len ? request->method : SLICE("UNSPECIFIED"),
                METHOD_LIMIT);
    add_host(out, SLICE(MEMBER("host") "\""), request->host);
    line_number(out, MEMBER("port") "\"", request->port);
    line_slice(out, "\"" MEMBER("path"), cut(path, PATH_LIMIT));
    if (path.len > PATH_LIMIT)
        buf_append(out, SLICE(MEMBER("path_truncated") "true"));
}

#define REQUEST_PAYLOAD(type) SLICE(MEMBER(type) "{\"method\":\"HTTP_METHOD_")

void audit_record_request(struct audit_batch *batch, const struct audit_subject *subject,
                          const struct verdict *verdict, const struct audit_request *request)
{
    struct buf *out = &batch->lines;
    begin_decision(batch, RECORD_KIND("EVALUATION", "http_request"), subject, verdict);
    if (request->injection && request->injection->name)
        add_credentials(out, request->injection);
    add_request(out, REQUEST_PAYLOAD("http_request"), request);
    buf_append(out, SLICE("}}\n"));
}

void audit_record_result(struct audit_batch *batch, const struct audit_subject *subject,
                         const struct audit_request *request, const struct audit_result *result)
{
    struct buf *out = &batch->lines;
    batch->count++;
    line_begin(out, audit_writer_identity(batch->writer), subject->time,
               RECORD_KIND("EXECUTION", "http_request_execution"));
    add_subject(out, subject);
    add_request(out, REQUEST_PAYLOAD("http_request_execution"), request);
    line_number(out, MEMBER("status"), result->status);
    line_number(out, MEMBER("bytes_sent"), result->bytes_sent);
    line_number(out, MEMBER("bytes_received"), result->bytes_received);
    line_number(out, MEMBER("duration_ms"), (uint64_t)(result->duration / MILLISECOND));
    line_string(out, MEMBER("error"), result->error);
    line_string(out, MEMBER("cause"), result->cause);
    if (result->scrubbed)
        line_number(out, MEMBER("scrubbed"), result->scrubbed);
    buf_append(out, SLICE("}}\n"));
}

void audit_record_traffic(struct audit_batch *batch, const struct audit_subject *subject,
                          const struct verdict *verdict, const struct audit_traffic *traffic)
{
    struct buf *out = &batch->lines;
    batch->count++;
    line_begin(out, audit_writer_identity(batch->writer), subject->time,
               RECORD_KIND("EXECUTION", "network_egress_execution"));
    line_string(out, MEMBER("rule"), verdict_rule(verdict));
    line_string(out, MEMBER("origin"), verdict_origin(verdict));
    add_subject(out, subject);
    buf_append(out, SLICE(MEMBER("network_egress_execution") "{\"protocol\":\"tcp\""));
    line_number(out, MEMBER("bytes_sent"), traffic->bytes_sent);
    line_number(out, MEMBER("bytes_received"), traffic->bytes_received);
    line_number(out, MEMBER("duration_ms"), (uint64_t)(traffic->duration / MILLISECOND));
    line_number(out, MEMBER("requests"), traffic->requests);
    line_string(out, MEMBER("end"), traffic->end);
    line_string(out, MEMBER("error"), traffic->error);
    line_string(out, MEMBER("cause"), traffic->cause);
    buf_append(out, SLICE("}}\n"));
}
