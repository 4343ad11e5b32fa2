/* Why traffic that policy did not deny could not be served. */
#pragma once

#include "common/base.h"

enum trouble_kind {
    TROUBLE_INTERNAL,
    TROUBLE_LIMIT,
    TROUBLE_BAD_REQUEST,
    TROUBLE_GUEST_GONE,
    TROUBLE_DENIED, /* after it had begun */
    TROUBLE_SECRET, /* its value cannot be had, or cannot be kept from the guest */
    TROUBLE_DNS,
    TROUBLE_DNS_TIMEOUT,
    TROUBLE_REFUSED,
    TROUBLE_UNROUTABLE,
    TROUBLE_CONNECT_TIMEOUT,
    TROUBLE_PARENT,
    TROUBLE_TLS,
    TROUBLE_CERTIFICATE,
    TROUBLE_TERMINATED,
    TROUBLE_BAD_RESPONSE,
    TROUBLE_INCOMPLETE,
    TROUBLE_RESPONSE_TIMEOUT,
    TROUBLE_KIND_COUNT,
};

enum trouble_retry {
    RETRY_NEVER,
    RETRY_IF_IDEMPOTENT, /* a reused connection died, perhaps before the origin saw the request */
    RETRY_OVER_HTTP2,    /* the origin may speak nothing else; only if it turns out to */
    RETRY_ALWAYS,        /* the origin has not acted on the request */
};

struct trouble {
    enum trouble_kind kind;
    enum trouble_retry retry;
    bool is_reset; /* by HTTP/2, with `reset_code`, which an HTTP/2 peer is given as it is */
    uint32_t reset_code;
    char cause[256];
};

struct trouble trouble_of(enum trouble_kind kind, const char *format, ...) PRINTF_LIKE(2);
struct trouble trouble_out_of_memory(void);
struct trouble trouble_invalid_response(const char *cause);
struct trouble trouble_closed_by_proxy(void);

unsigned trouble_status(const struct trouble *trouble);

/* The error type of RFC 9209 §2.3. */
const char *trouble_name(const struct trouble *trouble);
