#include "proxyd/metrics/routes.h"

#include "proxyd/metrics/exposition.h"
#include "proxyd/metrics/health.h"

#define PLAIN_TYPE "text/plain; charset=utf-8"

static const struct page pages[] = {
    {"/metrics", EXPOSITION_TYPE, true, exposition_write},
    {"/healthz", PLAIN_TYPE, false, health_write_live},
    {"/health", PLAIN_TYPE, false, health_write_live},
    {"/readyz", PLAIN_TYPE, true, health_write_ready},
    {"/ready", PLAIN_TYPE, true, health_write_ready},
};

static void respond(unsigned status, const char *type, const struct buf *body, bool head_only,
                    struct buf *out)
{
    struct slice reason = http_reason(status);
    buf_printf(out,
               "HTTP/1.1 %u %.*s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s"
               "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
               status, SLICE_ARG(reason), type, buf_len(body),
               status == 405 ? "Allow: GET, HEAD\r\n" : "");
    if (!head_only)
        buf_append(out, buf_slice(body));
    out->failed = out->failed || body->failed;
}

void routes_refuse(unsigned status, const char *cause, bool head_only, struct buf *out)
{
    AUTO_BUF struct buf body = {0};
    buf_printf(&body, "%s\n", cause);
    respond(status, PLAIN_TYPE, &body, head_only, out);
}

void routes_answer(const struct page *page, const struct report *report, bool head_only,
                   struct buf *out)
{
    AUTO_BUF struct buf body = {0};
    unsigned status = page->write(report, &body);
    respond(status, page->type, &body, head_only, out);
}

const struct page *routes_find(const struct http_head *request, struct buf *out)
{
    bool head_only = http_method_is(request, "HEAD");
    if (!head_only && !http_method_is(request, "GET")) {
        routes_refuse(405, "this is listen.metrics, which takes only GET and HEAD", false, out);
        return NULL;
    }
    struct slice rest = request->target;
    struct slice path = {0};
    (void)!slice_next(&rest, '?', &path);
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        if (slice_equal(path, slice_of(pages[i].path)))
            return &pages[i];
    }
    routes_refuse(404, "there are only /metrics, /healthz and /readyz", head_only, out);
    return NULL;
}
