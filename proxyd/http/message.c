#include "proxyd/http/message.h"

size_t http_head_size(const struct http_head *head)
{
    size_t line = head->status ? strlen("HTTP/1.1 200 ") + head->reason.len
                               : head->method.len + head->target.len + strlen("  HTTP/1.1");
    return line + strlen("\r\n\r\n") + fields_size(&head->fields);
}

bool http_is_idempotent(const struct http_head *head)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (http_method_is(head, methods[i]))
            return true;
    }
    return false;
}

bool http_response_has_body(unsigned status, struct slice method)
{
    return status >= 200 && status != 204 && status != 304 && !slice_equal(method, SLICE("HEAD"));
}

bool http_is_hop_by_hop(struct slice name)
{
    static const struct slice names[] = {
        SLICE_INIT("connection"),         SLICE_INIT("keep-alive"),
        SLICE_INIT("proxy-connection"),   SLICE_INIT("proxy-authorization"),
        SLICE_INIT("proxy-authenticate"), SLICE_INIT("te"),
        SLICE_INIT("transfer-encoding"),  SLICE_INIT("upgrade"),
        SLICE_INIT("http2-settings"),
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_equal_fold(name, names[i]))
            return true;
    }
    return false;
}

void http_clean_trailers(struct fields *trailers)
{
    /* A server that merges trailers into the head would act on these after policy has spoken. */
    static const struct slice forbidden[] = {
        SLICE_INIT("host"),
        SLICE_INIT("content-length"),
        SLICE_INIT("x-http-method-override"),
        SLICE_INIT("x-http-method"),
        SLICE_INIT("x-method-override"),
    };
    size_t kept = 0;
    for (size_t i = 0; i < trailers->count; i++) {
        if (!http_is_hop_by_hop(trailers->items[i].name))
            trailers->items[kept++] = trailers->items[i];
    }
    trailers->count = kept;
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        fields_remove(trailers, forbidden[i]);
}

struct slice http_reason(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } reasons[] = {
        {100, "Continue"},
        {200, "OK"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {407, "Proxy Authentication Required"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {411, "Length Required"},
        {413, "Content Too Large"},
        {421, "Misdirected Request"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status)
            return slice_of(reasons[i].phrase);
    }
    return SLICE("");
}
