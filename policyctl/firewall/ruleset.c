#include "policyctl/firewall/ruleset.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <libnftnl/batch.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <libnftnl/udata.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "common/alloc.h"
#include "policyctl/firewall/firewall.h"
#include "policyctl/firewall/netlink.h"

#define PAGE_BYTES 32768
#define LONGEST_MESSAGE 4096
#define NOTE_SIZE 64

struct ruleset {
    struct nftnl_batch *batch;
    uint32_t sequence;
    const char *chain;       /* NULL until there is one */
    struct nftnl_rule *rule; /* the unfinished one, or NULL */
};

/* For the calls that allocate. What libnftnl could not copy it leaves out of the message, and the
 * kernel takes the removal of a table with no name to mean every table of the family. */
static void require(int result)
{
    const void *made = xcheck(result == 0 ? &result : NULL);
    (void)made;
}

/* The batch */

static struct nlmsghdr *begin_message(struct ruleset *set, uint16_t type, uint16_t flags)
{
    return nftnl_nlmsg_build_hdr(nftnl_batch_buffer(set->batch), type, NFPROTO_INET, flags,
                                 set->sequence++);
}

static void end_message(struct ruleset *set)
{
    require(nftnl_batch_update(set->batch));
}

static void put_table(struct ruleset *set, uint16_t type, uint16_t flags)
{
    struct nftnl_table *table = xcheck(nftnl_table_alloc());
    require(nftnl_table_set_str(table, NFTNL_TABLE_NAME, FIREWALL_TABLE));
    nftnl_table_nlmsg_build_payload(begin_message(set, type, flags), table);
    nftnl_table_free(table);
    end_message(set);
}

struct ruleset *ruleset_new(void)
{
    struct ruleset *set = xcalloc(1, sizeof *set);
    set->batch = xcheck(nftnl_batch_alloc(PAGE_BYTES, LONGEST_MESSAGE));
    nftnl_batch_begin(nftnl_batch_buffer(set->batch), set->sequence++);
    end_message(set);
    put_table(set, NFT_MSG_NEWTABLE, NLM_F_CREATE); /* so that there is one to remove */
    return set;
}

bool ruleset_fail(const char *verb, struct error *err)
{
    if (errno == EPERM)
        return FAIL(err, ERROR_UNAVAILABLE,
                    "cannot %s the firewall without CAP_NET_ADMIN; run this as root", verb);
    if (errno == ENOENT || errno == EOPNOTSUPP || errno == EPROTONOSUPPORT)
        return FAIL_ERRNO(err,
                          "cannot %s the firewall; the kernel needs the modules nf_tables, "
                          "nft_chain_nat, nft_redir, nft_ct, nft_fib_inet and nft_reject_inet",
                          verb);
    return FAIL_ERRNO(err, "cannot %s the firewall", verb);
}

bool ruleset_commit(struct ruleset *set, struct error *err)
{
    /* Errors are reported unasked. One acknowledgement, of a last message, marks their end. */
    put_table(set, set->chain ? NFT_MSG_NEWTABLE : NFT_MSG_DELTABLE, NLM_F_ACK);
    nftnl_batch_end(nftnl_batch_buffer(set->batch), set->sequence++);
    end_message(set);
    size_t count = (size_t)nftnl_batch_iovec_len(set->batch);
    AUTO_FREE struct iovec *pages = xcalloc(count, sizeof *pages);
    nftnl_batch_iovec(set->batch, pages, (uint32_t)count);
    bool done = netlink_exchange(NETLINK_NETFILTER, pages, count, NULL, NULL) ||
                ruleset_fail("change", err);
    nftnl_batch_free(set->batch);
    free(set);
    return done;
}

static void put_chain(struct ruleset *set, const char *name, struct nftnl_chain *chain)
{
    if (!set->chain) {
        put_table(set, NFT_MSG_DELTABLE, 0);
        put_table(set, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    }
    set->chain = name;
    require(nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, FIREWALL_TABLE));
    require(nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name));
    nftnl_chain_nlmsg_build_payload(begin_message(set, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
    nftnl_chain_free(chain);
    end_message(set);
}

void ruleset_chain(struct ruleset *set, const char *name)
{
    put_chain(set, name, xcheck(nftnl_chain_alloc()));
}

void ruleset_hook(struct ruleset *set, const char *name, const char *type, unsigned hook,
                  int priority)
{
    struct nftnl_chain *chain = xcheck(nftnl_chain_alloc());
    require(nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type));
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
    put_chain(set, name, chain);
}

/* Expressions. Each value passes through register 1. */

static struct nftnl_rule *current_rule(struct ruleset *set)
{
    if (!set->rule)
        set->rule = xcheck(nftnl_rule_alloc());
    return set->rule;
}

static struct nftnl_expr *add(struct ruleset *set, const char *kind)
{
    struct nftnl_expr *expression = xcheck(nftnl_expr_alloc(kind));
    nftnl_rule_add_expr(current_rule(set), expression);
    return expression;
}

static void load_meta(struct ruleset *set, uint32_t key)
{
    struct nftnl_expr *meta = add(set, "meta");
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_payload(struct ruleset *set, uint32_t base, uint32_t offset, uint32_t length)
{
    struct nftnl_expr *payload = add(set, "payload");
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, base);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, length);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void load_tracking(struct ruleset *set, uint32_t key)
{
    struct nftnl_expr *tracking = add(set, "ct");
    nftnl_expr_set_u32(tracking, NFTNL_EXPR_CT_KEY, key);
    nftnl_expr_set_u32(tracking, NFTNL_EXPR_CT_DREG, NFT_REG_1);
}

static void load_route(struct ruleset *set, uint32_t flags, uint32_t result)
{
    struct nftnl_expr *route = add(set, "fib");
    nftnl_expr_set_u32(route, NFTNL_EXPR_FIB_FLAGS, flags);
    nftnl_expr_set_u32(route, NFTNL_EXPR_FIB_RESULT, result);
    nftnl_expr_set_u32(route, NFTNL_EXPR_FIB_DREG, NFT_REG_1);
}

static void keep_bits(struct ruleset *set, const void *mask, uint32_t length)
{
    static const uint8_t zeros[sizeof(struct address)];
    struct nftnl_expr *bitwise = add(set, "bitwise");
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_LEN, length);
    nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_MASK, mask, length);
    nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_XOR, zeros, length);
}

static void compare(struct ruleset *set, uint32_t operation, const void *value, size_t length)
{
    struct nftnl_expr *comparison = add(set, "cmp");
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, operation);
    nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, value, (uint32_t)length);
}

static void expect_byte(struct ruleset *set, uint8_t value)
{
    compare(set, NFT_CMP_EQ, &value, sizeof value);
}

static void expect_word(struct ruleset *set, uint32_t value)
{
    compare(set, NFT_CMP_EQ, &value, sizeof value);
}

/* Matches */

void match_interface(struct ruleset *set, enum side side, const char *pattern)
{
    char name[FIREWALL_INTERFACE_SIZE] = "";
    size_t stem = strcspn(pattern, "*");
    (void)snprintf(name, sizeof name, "%s", pattern);
    load_meta(set, side == SIDE_SOURCE ? NFT_META_IIFNAME : NFT_META_OIFNAME);
    compare(set, NFT_CMP_EQ, name, pattern[stem] ? stem : sizeof name - 1);
}

void match_family(struct ruleset *set, bool ipv6)
{
    load_meta(set, NFT_META_NFPROTO);
    expect_byte(set, ipv6 ? NFPROTO_IPV6 : NFPROTO_IPV4);
}

void match_protocol(struct ruleset *set, uint8_t protocol)
{
    load_meta(set, NFT_META_L4PROTO);
    expect_byte(set, protocol);
}

void match_port(struct ruleset *set, uint8_t protocol, uint16_t destination)
{
    const uint16_t port = htons(destination);
    match_protocol(set, protocol);
    load_payload(set, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport), sizeof port);
    compare(set, NFT_CMP_EQ, &port, sizeof port);
}

void match_icmpv6(struct ruleset *set, uint8_t type)
{
    match_family(set, true);
    match_protocol(set, IPPROTO_ICMPV6);
    load_payload(set, NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1);
    expect_byte(set, type);
}

static void match_cidr(struct ruleset *set, enum side side, const struct cidr *cidr)
{
    bool ipv6 = !address_is_ipv4(&cidr->base);
    uint32_t length = ipv6 ? 16 : 4, source_offset = ipv6 ? 8 : 12;
    uint8_t mask[sizeof(struct address)] = {0};
    for (unsigned bit = 0; bit < cidr->bits; bit++)
        mask[bit / 8] |= (uint8_t)(0x80U >> bit % 8);
    match_family(set, ipv6);
    load_payload(set, NFT_PAYLOAD_NETWORK_HEADER,
                 source_offset + (side == SIDE_SOURCE ? 0 : length), length);
    keep_bits(set, mask + sizeof mask - length, length);
    compare(set, NFT_CMP_EQ, cidr->base.bytes + sizeof mask - length, length);
}

void match_prefix(struct ruleset *set, enum side side, const char *cidr)
{
    struct cidr parsed;
    struct error err;
    bool valid = cidr_parse(slice_of(cidr), &parsed, &err);
    INVARIANT(valid);
    match_cidr(set, side, &parsed);
}

void match_destination(struct ruleset *set, const struct address *address)
{
    match_cidr(set, SIDE_DESTINATION, &(struct cidr){*address, 128});
}

void match_local_destination(struct ruleset *set)
{
    load_route(set, NFTA_FIB_F_DADDR, NFT_FIB_RESULT_ADDRTYPE);
    expect_word(set, RTN_LOCAL);
}

void match_wrong_way_in(struct ruleset *set)
{
    load_route(set, NFTA_FIB_F_SADDR | NFTA_FIB_F_IIF, NFT_FIB_RESULT_OIF);
    expect_word(set, 0);
}

void match_midstream(struct ruleset *set)
{
    const uint8_t mask = TH_SYN | TH_ACK, opening = TH_SYN;
    match_protocol(set, IPPROTO_TCP);
    load_payload(set, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
    keep_bits(set, &mask, 1);
    compare(set, NFT_CMP_NEQ, &opening, 1);
}

static void match_tracking_bit(struct ruleset *set, uint32_t key, uint32_t bit)
{
    load_tracking(set, key);
    keep_bits(set, &bit, sizeof bit);
    compare(set, NFT_CMP_NEQ, &(uint32_t){0}, sizeof bit);
}

void match_new(struct ruleset *set)
{
    match_tracking_bit(set, NFT_CT_STATE, NF_CT_STATE_BIT(IP_CT_NEW));
}

void match_related(struct ruleset *set)
{
    match_tracking_bit(set, NFT_CT_STATE, NF_CT_STATE_BIT(IP_CT_RELATED));
}

void match_redirected(struct ruleset *set)
{
    match_tracking_bit(set, NFT_CT_STATUS, IPS_DST_NAT);
}

void match_reply(struct ruleset *set)
{
    load_tracking(set, NFT_CT_DIRECTION);
    expect_byte(set, IP_CT_DIR_REPLY);
}

/* Endings */

void rule_note(struct ruleset *set, const char *format, ...)
{
    char note[NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    struct nftnl_udata_buf *data = xcheck(nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN));
    nftnl_udata_put_strz(data, NFTNL_UDATA_RULE_COMMENT, note);
    require(nftnl_rule_set_data(current_rule(set), NFTNL_RULE_USERDATA, nftnl_udata_buf_data(data),
                                nftnl_udata_buf_len(data)));
    nftnl_udata_buf_free(data);
}

static void end_rule(struct ruleset *set)
{
    require(nftnl_rule_set_str(set->rule, NFTNL_RULE_TABLE, FIREWALL_TABLE));
    require(nftnl_rule_set_str(set->rule, NFTNL_RULE_CHAIN, set->chain));
    nftnl_rule_nlmsg_build_payload(begin_message(set, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                   set->rule);
    nftnl_rule_free(set->rule);
    set->rule = NULL;
    end_message(set);
}

static void end_with_verdict(struct ruleset *set, int verdict, const char *chain)
{
    struct nftnl_expr *immediate = add(set, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    if (chain)
        require(nftnl_expr_set_str(immediate, NFTNL_EXPR_IMM_CHAIN, chain));
    end_rule(set);
}

void rule_accept(struct ruleset *set)
{
    end_with_verdict(set, NF_ACCEPT, NULL);
}

void rule_jump(struct ruleset *set, const char *chain)
{
    end_with_verdict(set, NFT_JUMP, chain);
}

void rule_redirect(struct ruleset *set, uint16_t port)
{
    struct nftnl_expr *immediate = add(set, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(immediate, NFTNL_EXPR_IMM_DATA, htons(port));
    nftnl_expr_set_u32(add(set, "redir"), NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_rule(set);
}

void rule_drop(struct ruleset *set, const char *note)
{
    add(set, "counter");
    rule_note(set, "%s", note);
    end_with_verdict(set, NF_DROP, NULL);
}

void rule_reject(struct ruleset *set)
{
    add(set, "counter");
    rule_note(set, NOTE_DROPPED);
    struct nftnl_expr *reject = add(set, "reject");
    nftnl_expr_set_u32(reject, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
    nftnl_expr_set_u8(reject, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
    end_rule(set);
}
