#include "proxyd/helper/proxy_variables.h"

#include <stdlib.h>

#include "proxyd/control/sandbox.h"
#include "rules/host.h"

static const char *const proxy_variables[] = {
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy",
};

/* [SCHEME://][LOGIN@]HOST[:PORT][/] */
static bool locate(struct slice url, struct destination *proxy)
{
    struct slice skipped, rest;
    struct error ignored;
    size_t scheme = slice_find(url, SLICE("://"));
    if (scheme != SIZE_MAX)
        url = slice_skip(url, scheme + strlen("://"));
    while (slice_cut(url, '@', &skipped, &rest))
        url = rest;
    return destination_parse(slice_head(url, slice_find(url, SLICE("/"))), 80, proxy, &ignored);
}

static bool reaches(const struct destination *proxy, const struct endpoint *listener)
{
    const struct host *host = &proxy->host;
    if (listener->path[0] || listener->port != proxy->port)
        return false;
    bool anywhere = address_is_unspecified(&listener->address);
    if (!host->is_address)
        return host_is_localhost(host) && (anywhere || address_is_loopback(&listener->address));
    return anywhere ? address_is_loopback(&host->address)
                    : address_equal(&host->address, &listener->address);
}

static bool leads_here(const struct generation *generation, const char *url)
{
    struct destination proxy;
    if (!url || !locate(slice_of(url), &proxy))
        return false;
    const struct endpoint_list *shared = &generation->settings->listen_proxy;
    for (size_t i = 0; i < shared->count; i++) {
        if (reaches(&proxy, &shared->items[i]))
            return true;
    }
    for (size_t i = 0; i < sandbox_count(generation->sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(generation->sandboxes, i);
        if (sandbox->has_listener && reaches(&proxy, &sandbox->listener))
            return true;
    }
    return false;
}

uint32_t proxy_variables_leading_here(const struct generation *generation)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        bits |= (uint32_t)leads_here(generation, getenv(proxy_variables[i])) << i;
    return bits;
}

void proxy_variables_unset(uint32_t bits)
{
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++) {
        if (bits >> i & 1)
            unsetenv(proxy_variables[i]);
    }
}
