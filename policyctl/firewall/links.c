#include "policyctl/firewall/links.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include <linux/rtnetlink.h>

#include "common/alloc.h"
#include "policyctl/firewall/netlink.h"

struct net_link *links_find(const struct link_list *links, unsigned index)
{
    for (size_t i = 0; i < links->count; i++) {
        if (links->items[i].index == index)
            return &links->items[i];
    }
    return NULL;
}

static int read_kind(const struct nlattr *attribute, void *link)
{
    if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
        ((struct net_link *)link)->is_bridge = strcmp(mnl_attr_get_str(attribute), "bridge") == 0;
    return MNL_CB_OK;
}

static int read_link_attribute(const struct nlattr *attribute, void *context)
{
    struct net_link *link = context;
    uint16_t type = mnl_attr_get_type(attribute);
    if (type == IFLA_IFNAME)
        (void)snprintf(link->name, sizeof link->name, "%s", mnl_attr_get_str(attribute));
    else if (type == IFLA_MASTER)
        link->master = mnl_attr_get_u32(attribute);
    return type == IFLA_LINKINFO ? mnl_attr_parse_nested(attribute, read_kind, link) : MNL_CB_OK;
}

static int read_link(const struct nlmsghdr *message, void *context)
{
    struct link_list *links = context;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    links->items = xgrow(links->items, links->count, sizeof *links->items);
    struct net_link *link = &links->items[links->count++];
    *link = (struct net_link){.index = (unsigned)header->ifi_index};
    return mnl_attr_parse(message, sizeof *header, read_link_attribute, link);
}

/* On a point-to-point link IFA_ADDRESS is the far end, and IFA_LOCAL is ours. */
static int find_own_address(const struct nlattr *attribute, void *context)
{
    const void **bytes = context;
    uint16_t type = mnl_attr_get_type(attribute);
    if (type == IFA_LOCAL || (type == IFA_ADDRESS && !*bytes))
        *bytes = mnl_attr_get_payload(attribute);
    return MNL_CB_OK;
}

/* The kernel lists addresses in the order in which a redirect considers them. */
static int read_address(const struct nlmsghdr *message, void *links)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct net_link *link = links_find(links, header->ifa_index);
    bool ipv6 = header->ifa_family == AF_INET6;
    bool usable = ipv6 ? header->ifa_scope != RT_SCOPE_LINK : header->ifa_family == AF_INET;
    const void *bytes = NULL;
    mnl_attr_parse(message, sizeof *header, find_own_address, (void *)&bytes);
    if (!link || !usable || !bytes || link->has_address[ipv6])
        return MNL_CB_OK;
    link->has_address[ipv6] = true;
    if (ipv6)
        memcpy(&link->address[ipv6], bytes, sizeof(struct address));
    else
        link->address[ipv6] = address_from_ipv4(bytes);
    return MNL_CB_OK;
}

static bool dump(uint16_t type, size_t header_size, mnl_cb_t each, struct link_list *links)
{
    alignas(struct nlmsghdr) char request[64] = "";
    struct nlmsghdr *header = mnl_nlmsg_put_header(request);
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(header, header_size);
    struct iovec part = {request, header->nlmsg_len};
    return netlink_exchange(NETLINK_ROUTE, &part, 1, each, links);
}

bool links_read(struct link_list *links, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        links->count = 0;
        if (dump(RTM_GETLINK, sizeof(struct ifinfomsg), read_link, links) &&
            dump(RTM_GETADDR, sizeof(struct ifaddrmsg), read_address, links))
            return true;
        if (!netlink_should_repeat(attempt))
            return FAIL_ERRNO(err, "cannot list the network interfaces");
    }
}
