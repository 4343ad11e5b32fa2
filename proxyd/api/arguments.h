/* From an HTTP request to the one JSON object that an operation takes. */
#pragma once

#include "common/json.h"
#include "proxyd/http/message.h"

/* The target without its query. */
struct slice api_path(const struct http_head *head);

/* In `pattern`, a segment {KEY} stands for any that is not empty. */
bool api_path_fits(const char *pattern, const struct http_head *head);

/* The path's {KEY}s, with the query of a GET or a DELETE, or else with the body. A PUT or a PATCH
 * has `proxy_address` and `ca_path` in its query. A key may be given once. The path must fit
 * `pattern`. */
MUST_CHECK json_t *api_read_arguments(const char *pattern, const struct http_head *head,
                                      struct slice body, struct error *err);
