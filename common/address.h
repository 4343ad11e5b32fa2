/* IP addresses, prefixes and socket endpoints. */
#pragma once

#include <sys/socket.h>

#include "common/error.h"
#include "common/slice.h"

#define ADDRESS_BITS 128
#define ADDRESS_TEXT_SIZE 46
#define CIDR_TEXT_SIZE (ADDRESS_TEXT_SIZE + 4)
#define ENDPOINT_TEXT_SIZE 120

/* An IPv4 address is held in its IPv4-mapped form, so the two spellings are one value. */
struct address {
    uint8_t bytes[16];
};

/* A canonical dotted quad, or an IPv6 literal with no brackets and no zone. */
MUST_CHECK bool address_parse(struct slice text, struct address *address);
char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);
struct address address_from_ipv4(const uint8_t bytes[4]);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_unspecified(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

enum {
    MOST_ADDRESSES = 8,
};

/* A name's, in the order to try them. */
struct addresses {
    struct address items[MOST_ADDRESSES];
    size_t count;
};

struct cidr {
    struct address base;
    uint8_t bits; /* of the 128, so 10.0.0.0/8 has 104 */
};

/* "10.0.0.0/8", "2001:db8::/32" or one address. Host bits must be clear. */
MUST_CHECK bool cidr_parse(struct slice text, struct cidr *cidr, struct error *err);
char *cidr_format(const struct cidr *cidr, char out[CIDR_TEXT_SIZE]);

/* The prefix of `bits` that holds `address`. */
struct cidr cidr_around(const struct address *address, unsigned bits);

/* An IPv6 prefix holds no IPv4 address, not even ::/0. */
bool cidr_contains(const struct cidr *cidr, const struct address *address);
/* Whether it is 0.0.0.0/0 or ::/0. */
bool cidr_is_whole_family(const struct cidr *cidr);

struct cidr_list {
    struct cidr *items;
    size_t count;
};

/* Parses `text` and appends it. For management code: see common/alloc.h. */
MUST_CHECK bool cidr_list_add(struct cidr_list *list, struct slice text, struct error *err);
bool cidr_list_contains(const struct cidr_list *list, const struct address *address);

/* Where a socket listens or connects. */
struct endpoint {
    struct address address;
    uint16_t port;
    char path[108]; /* of a Unix socket; empty for TCP */
};

struct endpoint_list {
    struct endpoint *items;
    size_t count;
};

/* "127.0.0.1:3128", "[::1]:3128", "localhost:3128" or "unix:/absolute/path". */
MUST_CHECK bool endpoint_parse(struct slice text, struct endpoint *endpoint, struct error *err);
char *endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

/* Returns the length of the socket address. */
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out);

/* False unless it is IPv4 or IPv6. */
MUST_CHECK bool endpoint_from_sockaddr(const struct sockaddr *in, struct endpoint *endpoint);
