/* A page that is written by hand, but for the parts that it asks for. */
#pragma once

#include "common/error.h"
#include "reference/format.h"

/* Copies the page. What stands between the comments "generated: PART" and "end generated" is
 * written anew. */
MUST_CHECK bool page_fill(struct buf *out, struct slice page, const struct format *format,
                          struct error *err);
