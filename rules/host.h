/* Canonical hosts. One spelling feeds the matcher, the resolver, the certificate and the record. */
#pragma once

#include "common/address.h"

#define HOST_NAME_LIMIT 253
#define DESTINATION_TEXT_SIZE (HOST_NAME_LIMIT + sizeof "[]:65535")

struct host {
    char text[HOST_NAME_LIMIT + 1]; /* the canonical name, or the address with no brackets */
    uint8_t length;
    bool is_address;
    bool docker_alias; /* `text` is localhost, but it was asked for as host.docker.internal */
    struct address address;
};

struct destination {
    struct host host;
    uint16_t port;
};

/* Reads a host as a guest sends it: ASCII, an IPv6 literal with or without brackets. No heap. */
MUST_CHECK bool host_parse(struct slice text, struct host *host, struct error *err);

void host_from_address(const struct address *address, struct host *host);
bool host_equal(const struct host *a, const struct host *b);
bool host_is_localhost(const struct host *host);

/* localhost or a loopback address, so that cleartext to it exposes nothing. */
static inline bool host_is_local(const struct host *host)
{
    return host->is_address ? address_is_loopback(&host->address) : host_is_localhost(host);
}

static inline struct slice host_text(const struct host *host)
{
    return (struct slice){host->text, host->length};
}

/* The spelling that was asked for, which a leaf must carry. */
const char *host_as_asked(const struct host *host);

/* Reads "host", "host:port", "[v6]" or "[v6]:port" as a guest sends it. A missing or empty port is
 * `default_port`, or an error if that is 0. No heap. */
MUST_CHECK bool destination_parse(struct slice authority, uint16_t default_port,
                                  struct destination *destination, struct error *err);

bool destination_equal(const struct destination *a, const struct destination *b);

/* "host:port" or "[v6]:port", with a terminator. Cheap enough for every request. */
struct slice destination_format(const struct destination *destination,
                                char out[DESTINATION_TEXT_SIZE]);
