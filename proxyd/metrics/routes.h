/* The routes of listen.metrics, from a request's head to a whole response, with no I/O. */
#pragma once

#include "proxyd/http/message.h"
#include "proxyd/metrics/report.h"

struct page {
    const char *path, *type;
    bool needs_status;
    unsigned (*write)(const struct report *report, struct buf *body); /* gives the HTTP status */
};

/* NULL, with the refusal in `out`, if no page answers the request. */
const struct page *routes_find(const struct http_head *request, struct buf *out);

void routes_answer(const struct page *page, const struct report *report, bool head_only,
                   struct buf *out);
void routes_refuse(unsigned status, const char *cause, bool head_only, struct buf *out);
