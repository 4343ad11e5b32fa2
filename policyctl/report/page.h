/* The report as one HTML page, which loads nothing and runs nothing. */
#pragma once

#include "audit/summary.h"

struct page {
    const struct summary *summary;
    struct slice filters; /* as they were typed */
    uint64_t damaged;
    int64_t now;
};

void page_append(struct buf *out, const struct page *page);
