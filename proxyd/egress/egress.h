/* A worker's way out: its resolver and its pool, and the settings that they work under. */
#pragma once

#include <openssl/types.h>

#include "common/table.h"
#include "proxyd/egress/resolver.h"
#include "proxyd/net/h2_wire.h"

struct egress {
    struct loop *loop;
    const struct settings *settings;
    SSL_CTX *tls;
    struct resolver *resolver;
    const struct snapshot *snapshot; /* knows our own listeners */
    int64_t parent_logged_at;

    struct table origins;
    struct list unused_origins; /* kept for their TLS sessions; oldest first */
    size_t unused_count;
    struct list upstreams;
    size_t upstream_count;
    struct list idle; /* those that carry no request; oldest first */
    size_t idle_count;
};

static inline struct http_limits http_limits_of(const struct settings *settings)
{
    return (struct http_limits){settings->limits_head_bytes, settings->limits_head_fields};
}

static inline struct h2_limits h2_limits_of(const struct settings *settings)
{
    return (struct h2_limits){http_limits_of(settings), (uint32_t)settings->limits_h2_streams,
                              (uint32_t)settings->limits_h2_frame_burst};
}
