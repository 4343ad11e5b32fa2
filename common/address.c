#include "common/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#include "common/alloc.h"
#include "common/text.h"

enum {
    IPV4_OFFSET = 12,
    IPV4_PREFIX_BITS = 96,
};

static const uint8_t ipv4_prefix[IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

struct address address_from_ipv4(const uint8_t bytes[4])
{
    struct address address;
    memcpy(address.bytes, ipv4_prefix, IPV4_OFFSET);
    memcpy(address.bytes + IPV4_OFFSET, bytes, 4);
    return address;
}

bool address_parse(struct slice text, struct address *address)
{
    char string[ADDRESS_TEXT_SIZE];
    uint8_t quad[4];
    if (!slice_to_string(text, string, sizeof string))
        return false;
    if (slice_has(text, ':'))
        return inet_pton(AF_INET6, string, address->bytes) == 1;
    if (inet_pton(AF_INET, string, quad) != 1)
        return false;
    *address = address_from_ipv4(quad);
    return true;
}

char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (!address_is_ipv4(address)) {
        inet_ntop(AF_INET6, address->bytes, out, ADDRESS_TEXT_SIZE);
        return out;
    }
    /* inet_ntop goes through sprintf, which is too slow for two addresses in every record. */
    char *end = out;
    for (size_t i = IPV4_OFFSET; i < sizeof address->bytes; i++) {
        unsigned byte = address->bytes[i];
        if (byte >= 100)
            *end++ = (char)('0' + byte / 100);
        if (byte >= 10)
            *end++ = (char)('0' + byte / 10 % 10);
        *end++ = (char)('0' + byte % 10);
        *end++ = '.';
    }
    end[-1] = '\0';
    return out;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_prefix, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address)
{
    static const struct address ipv6_loopback = {{[15] = 1}};
    return address_is_ipv4(address) ? address->bytes[IPV4_OFFSET] == 127
                                    : address_equal(address, &ipv6_loopback);
}

bool address_is_unspecified(const struct address *address)
{
    static const uint8_t zeros[16];
    size_t first = address_is_ipv4(address) ? IPV4_OFFSET : 0;
    return memcmp(address->bytes + first, zeros, sizeof zeros - first) == 0;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct cidr cidr_around(const struct address *address, unsigned bits)
{
    struct cidr cidr = {.bits = (uint8_t)bits};
    INVARIANT(bits <= ADDRESS_BITS);
    memcpy(cidr.base.bytes, address->bytes, bits / 8);
    if (bits % 8)
        cidr.base.bytes[bits / 8] = address->bytes[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
    return cidr;
}

bool cidr_parse(struct slice text, struct cidr *cidr, struct error *err)
{
    struct slice base;
    struct slice length;
    struct address address;
    bool has_length = slice_cut(text, '/', &base, &length);
    if (!address_parse(base, &address))
        return FAIL_INVALID(err, "'%s' is not an address or a CIDR; write one like 10.0.0.0/8",
                            SHOWN(text));
    unsigned longest = slice_has(base, ':') ? ADDRESS_BITS : 32;
    uint64_t bits = longest;
    if (has_length && !slice_to_uint(length, longest, &bits))
        return FAIL_INVALID(err, "'%s' has a bad prefix length; write a number from 0 to %u",
                            SHOWN(text), longest);
    *cidr = cidr_around(&address, (unsigned)bits + ADDRESS_BITS - longest);
    if (!address_equal(&cidr->base, &address)) {
        char network[CIDR_TEXT_SIZE];
        return FAIL_INVALID(err, "'%s' has host bits set; write %s, or %s for the one address",
                            SHOWN(text), cidr_format(cidr, network), SHOWN(base));
    }
    return true;
}

char *cidr_format(const struct cidr *cidr, char out[CIDR_TEXT_SIZE])
{
    char base[ADDRESS_TEXT_SIZE];
    uint8_t bits = (uint8_t)(cidr->bits - (address_is_ipv4(&cidr->base) ? IPV4_PREFIX_BITS : 0));
    (void)snprintf(out, CIDR_TEXT_SIZE, "%s/%u", address_format(&cidr->base, base), bits);
    return out;
}

bool cidr_contains(const struct cidr *cidr, const struct address *address)
{
    struct cidr around = cidr_around(address, cidr->bits);
    return address_equal(&around.base, &cidr->base) &&
           address_is_ipv4(address) == address_is_ipv4(&cidr->base);
}

bool cidr_is_whole_family(const struct cidr *cidr)
{
    return cidr->bits == (address_is_ipv4(&cidr->base) ? IPV4_PREFIX_BITS : 0);
}

bool cidr_list_add(struct cidr_list *list, struct slice text, struct error *err)
{
    struct cidr cidr;
    if (!cidr_parse(text, &cidr, err))
        return false;
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = cidr;
    return true;
}

bool cidr_list_contains(const struct cidr_list *list, const struct address *address)
{
    for (size_t i = 0; i < list->count; i++) {
        if (cidr_contains(&list->items[i], address))
            return true;
    }
    return false;
}

static bool parse_unix(struct slice text, struct endpoint *endpoint, struct error *err)
{
    struct slice path = slice_skip(text, strlen("unix:"));
    if (!slice_starts_with(path, SLICE("/")))
        return FAIL_INVALID(err, "'%s' has no absolute path; write unix:/path/to/socket",
                            SHOWN(text));
    if (!slice_to_string(path, endpoint->path, sizeof endpoint->path))
        return FAIL_INVALID(err, "'%s' is too long for a Unix socket; use at most %zu bytes",
                            SHOWN(text), sizeof endpoint->path - 1);
    return true;
}

static bool parse_endpoint_address(struct slice text, struct address *address)
{
    if (slice_unbracket(&text))
        return address_parse(text, address);
    if (slice_equal_fold(text, SLICE("localhost")))
        text = SLICE("127.0.0.1");
    return !slice_has(text, ':') && address_parse(text, address);
}

bool endpoint_parse(struct slice text, struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){0};
    if (slice_starts_with(text, SLICE("unix:")))
        return parse_unix(text, endpoint, err);
    const char *colon = text.len ? memrchr(text.ptr, ':', text.len) : NULL;
    size_t split = colon ? (size_t)(colon - text.ptr) : 0;
    if (!parse_endpoint_address(slice_head(text, split), &endpoint->address))
        return FAIL_INVALID(err,
                            "'%s' is not an address and a port; write one like 127.0.0.1:3128 or "
                            "[::1]:3128",
                            SHOWN(text));
    uint64_t port;
    if (!slice_to_uint(slice_skip(text, split + 1), UINT16_MAX, &port) || port == 0)
        return FAIL_INVALID(err, "'%s' has a bad port; write one from 1 to 65535", SHOWN(text));
    endpoint->port = (uint16_t)port;
    return true;
}

char *endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE])
{
    char address[ADDRESS_TEXT_SIZE];
    if (endpoint->path[0])
        (void)snprintf(out, ENDPOINT_TEXT_SIZE, "unix:%s", endpoint->path);
    else
        (void)snprintf(out, ENDPOINT_TEXT_SIZE,
                       address_is_ipv4(&endpoint->address) ? "%s:%u" : "[%s]:%u",
                       address_format(&endpoint->address, address), endpoint->port);
    return out;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return address_equal(&a->address, &b->address) && a->port == b->port &&
           strcmp(a->path, b->path) == 0;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out)
{
    memset(out, 0, sizeof *out);
    if (endpoint->path[0]) {
        struct sockaddr_un *local = (struct sockaddr_un *)out;
        local->sun_family = AF_UNIX;
        memcpy(local->sun_path, endpoint->path, sizeof local->sun_path);
        return sizeof *local;
    }
    if (address_is_ipv4(&endpoint->address)) {
        struct sockaddr_in *ipv4 = (struct sockaddr_in *)out;
        ipv4->sin_family = AF_INET;
        ipv4->sin_port = htons(endpoint->port);
        memcpy(&ipv4->sin_addr, endpoint->address.bytes + IPV4_OFFSET, 4);
        return sizeof *ipv4;
    }
    struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)out;
    ipv6->sin6_family = AF_INET6;
    ipv6->sin6_port = htons(endpoint->port);
    memcpy(&ipv6->sin6_addr, endpoint->address.bytes, 16);
    return sizeof *ipv6;
}

bool endpoint_from_sockaddr(const struct sockaddr *in, struct endpoint *endpoint)
{
    *endpoint = (struct endpoint){0};
    if (in->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)in;
        endpoint->address = address_from_ipv4((const uint8_t *)&ipv4->sin_addr);
        endpoint->port = ntohs(ipv4->sin_port);
    } else if (in->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)in;
        memcpy(endpoint->address.bytes, &ipv6->sin6_addr, 16);
        endpoint->port = ntohs(ipv6->sin6_port);
    }
    return in->sa_family == AF_INET || in->sa_family == AF_INET6;
}
