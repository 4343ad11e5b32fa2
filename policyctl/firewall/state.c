/* Reads the table back from the kernel. */
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/udata.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "common/alloc.h"
#include "policyctl/firewall/firewall.h"
#include "policyctl/firewall/netlink.h"
#include "policyctl/firewall/ruleset.h"

static int keep_note(const struct nftnl_udata *item, void *note)
{
    const char *text = nftnl_udata_get(item);
    size_t size = nftnl_udata_len(item);
    if (nftnl_udata_type(item) == NFTNL_UDATA_RULE_COMMENT && size && !text[size - 1])
        *(const char **)note = text;
    return 0;
}

static const char *note_of(const struct nftnl_rule *rule)
{
    const char *note = "";
    uint32_t size = 0;
    const void *data = nftnl_rule_get_data(rule, NFTNL_RULE_USERDATA, &size);
    if (data)
        nftnl_udata_parse(data, size, keep_note, (void *)&note);
    return note;
}

static int add_packets(struct nftnl_expr *expression, void *total)
{
    if (strcmp(nftnl_expr_get_str(expression, NFTNL_EXPR_NAME), "counter") == 0)
        *(uint64_t *)total += nftnl_expr_get_u64(expression, NFTNL_EXPR_CTR_PACKETS);
    return 0;
}

static void read_redirect(struct firewall_state *state, const char *note)
{
    struct firewall_redirect redirect = {0};
    char kind[4], version, port[6];
    if (state->redirect_count == FIREWALL_MAX_REDIRECTS ||
        sscanf(note, NOTE_REDIRECT "%3s %c %5s %16s", kind, &version, port, redirect.interface) !=
            4)
        return;
    redirect.dns = strcmp(kind, "dns") == 0;
    redirect.ipv6 = version == '6';
    redirect.port = (uint16_t)strtoul(port, NULL, 10);
    state->redirects[state->redirect_count++] = redirect;
}

static int read_rule(const struct nlmsghdr *message, void *context)
{
    struct firewall_state *state = context;
    struct nftnl_rule *rule = xcheck(nftnl_rule_alloc());
    bool parsed = nftnl_rule_nlmsg_parse(message, rule) == 0;
    const char *note = note_of(rule);
    state->up = true;
    if (strcmp(note, NOTE_FORGED) == 0)
        nftnl_expr_foreach(rule, add_packets, &state->forged);
    else if (strcmp(note, NOTE_DROPPED) == 0)
        nftnl_expr_foreach(rule, add_packets, &state->dropped);
    else if (state->interface_count < FIREWALL_MAX_INTERFACES &&
             sscanf(note, NOTE_GUESTS "%16s", state->interfaces[state->interface_count]) == 1)
        state->interface_count++;
    else
        read_redirect(state, note);
    nftnl_rule_free(rule);
    return parsed ? MNL_CB_OK : MNL_CB_ERROR;
}

bool firewall_read(struct firewall_state *state, struct error *err)
{
    alignas(struct nlmsghdr) char request[128] = "";
    struct nlmsghdr *header =
        nftnl_nlmsg_build_hdr(request, NFT_MSG_GETRULE, NFPROTO_INET, NLM_F_DUMP, 0);
    mnl_attr_put_strz(header, NFTA_RULE_TABLE, FIREWALL_TABLE);
    struct iovec part = {request, header->nlmsg_len};
    for (int attempt = 1;; attempt++) {
        *state = (struct firewall_state){0};
        if (netlink_exchange(NETLINK_NETFILTER, &part, 1, read_rule, state))
            return true;
        if (!netlink_should_repeat(attempt))
            return ruleset_fail("read", err);
    }
}
