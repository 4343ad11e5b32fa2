#include "common/etcd_url.h"

#include "common/address.h"

#define EXAMPLE "write one like etcds://a.example:2379,b.example:2379/postern/policy"

static bool is_member(struct slice member)
{
    struct slice host;
    struct slice port;
    struct endpoint endpoint;
    struct error ignored;
    uint64_t number;
    if (slice_starts_with(member, SLICE("[")))
        return endpoint_parse(member, &endpoint, &ignored) && endpoint.port;
    return slice_cut(member, ':', &host, &port) && host.len && slice_is_made_of(host, ".-_") &&
           slice_to_uint(port, UINT16_MAX, &number) && number;
}

bool etcd_url_parse(struct slice text, struct etcd_url *url, struct error *err)
{
    *url = (struct etcd_url){.tls = slice_starts_with(text, SLICE("etcds://"))};
    const struct slice scheme = slice_of(url->tls ? "etcds://" : "etcd://");
    struct slice members;
    if (!slice_starts_with(text, scheme))
        return FAIL_INVALID(err, "it is no etcd:// or etcds:// URL; " EXAMPLE);
    slice_cut(slice_skip(text, scheme.len), '/', &members, &url->key);
    if (!url->key.len)
        return FAIL_INVALID(err, "the URL names no key; " EXAMPLE);
    for (struct slice member; slice_next(&members, ',', &member);) {
        if (url->member_count == ETCD_MOST_MEMBERS)
            return FAIL_INVALID(err, "the URL has over %d members; name fewer", ETCD_MOST_MEMBERS);
        url->members[url->member_count++] = member;
        if (!is_member(member))
            return FAIL_INVALID(err, "member %zu of the URL is not HOST:PORT; " EXAMPLE,
                                url->member_count);
    }
    return true;
}
