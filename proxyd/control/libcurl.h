/* libcurl, loaded when a remote source first needs it. Linking it would load some thirty more
 * libraries at each start of policyctl and proxyd. */
#pragma once

#include <curl/curl.h>

#include "common/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup) X(easy_getinfo) X(easy_header) X(easy_init) X(easy_perform) X(easy_setopt) \
    X(easy_strerror) X(free) X(global_cleanup) X(global_init) X(multi_add_handle) \
    X(multi_cleanup) X(multi_info_read) X(multi_init) X(multi_perform) X(multi_poll) \
    X(multi_remove_handle) X(slist_append) X(slist_free_all) \
    X(url) X(url_cleanup) X(url_get) X(url_set)
/* clang-format on */

#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);

/* Its functions, without their prefix. They may be called once libcurl_load has succeeded. */
extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
} libcurl;

/* Any thread may call it, and again after a failure. */
MUST_CHECK bool libcurl_load(struct error *err);
