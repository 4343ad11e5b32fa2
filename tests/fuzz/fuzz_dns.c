/* Answers a guest's query from an upstream reply with proxyd/dns/message.c. The name that policy
 * judges is the one that libresolv finds in the query, and libresolv reads our reply as an answer
 * to it that fits the transport.
 *
 * Input: a byte of choices, two for the query's length, the query, and the upstream reply. */
#include <arpa/nameser.h>

#include "proxyd/dns/message.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"

enum {
    OVER_STREAM = 1,
    BLOCKED = 2,
    WITH_ADDRESS = 4,
};

static struct slice name_of(const struct dns_question *question)
{
    return (struct slice){question->name.bytes, question->name.length};
}

static void require_name(const char *text, const struct dns_question *question)
{
    uint8_t name[NS_MAXCDNAME] = {0};
    INVARIANT(ns_name_pton(text, name, sizeof name) >= 0);
    INVARIANT(slice_equal_fold((struct slice){(const char *)name, question->name.length},
                               name_of(question)));
}

/* The first question of a query or of a reply. */
static void require_question(struct slice packet, const struct dns_question *question)
{
    const uint8_t *start = (const uint8_t *)packet.ptr;
    char text[NS_MAXDNAME];
    int length =
        ns_name_uncompress(start, start + packet.len, start + NS_HFIXEDSZ, text, sizeof text);
    INVARIANT(length > 0 && ns_get16(start) == question->id);
    require_name(text, question);
    INVARIANT(ns_get16(start + NS_HFIXEDSZ + length) == question->type);
}

static void check_records(ns_msg *reply, const struct dns_question *question)
{
    for (int i = 0; i < ns_msg_count(*reply, ns_s_an); i++) {
        ns_rr record;
        INVARIANT(ns_parserr(reply, ns_s_an, i, &record) == 0);
        INVARIANT(record.rr_class == ns_c_in && record.ttl <= DNS_LONGEST_TTL);
        require_name(record.name, question);
    }
}

static void check_reply(const struct dns_question *question, const struct dns_answer *answer,
                        bool stream)
{
    AUTO_BUF struct buf wire = {0};
    ns_msg reply;
    dns_write_reply(question, answer, stream, &wire);
    const struct slice packet = buf_slice(&wire);
    INVARIANT(packet.len <= (stream ? UINT16_MAX : question->datagram_limit));
    INVARIANT(ns_initparse((const uint8_t *)packet.ptr, (int)packet.len, &reply) == 0);
    INVARIANT(ns_msg_getflag(reply, ns_f_qr) && ns_msg_id(reply) == question->id);
    INVARIANT(ns_msg_getflag(reply, ns_f_rcode) == (int)answer->code % 16);
    INVARIANT(ns_msg_count(reply, ns_s_an) == (ns_msg_getflag(reply, ns_f_tc) ? 0 : answer->count));
    INVARIANT(ns_msg_count(reply, ns_s_ar) == question->edns);
    if (question->name.length)
        require_question(packet, question);
    check_records(&reply, question);

    struct dns_question echoed;
    enum dns_code code;
    INVARIANT(!dns_read_question(packet, &echoed, &code));
}

/* A record that we pass on must mean the same away from the upstream's packet. */
static void check_stands_alone(struct dns_question question, const struct dns_answer *answer)
{
    AUTO_BUF struct buf wire = {0};
    struct dns_answer again = {0};
    question.type = (uint16_t)ns_get16((const uint8_t *)buf_slice(&answer->records).ptr + 2);
    dns_write_reply(&question, answer, true, &wire);
    INVARIANT(dns_answer_add_upstream(&again, buf_slice(&wire)));
    INVARIANT(again.count ? slice_equal(buf_slice(&again.records), buf_slice(&answer->records))
                          : buf_len(&wire) + buf_len(&answer->records) > UINT16_MAX);
    buf_free(&again.records);
}

static void fill_answer(struct dns_answer *answer, const struct dns_question *question,
                        uint8_t choice, struct slice upstream)
{
    char text[DNS_NAME_TEXT_SIZE];
    if (choice & BLOCKED) {
        answer->code = DNS_REFUSED;
        answer->blocked = "no rule allows it";
    } else if (!dns_answer_add_upstream(answer, upstream)) {
        buf_free(&answer->records);
        *answer = (struct dns_answer){.code = DNS_SERVFAIL};
    } else if (answer->count) {
        check_stands_alone(*question, answer);
    }
    if (choice & WITH_ADDRESS) {
        const struct address address = address_from_ipv4((const uint8_t[]){192, 0, 2, 1});
        dns_answer_add_address(answer, &address, UINT32_MAX);
    }
    require_name(dns_name_format(&question->name, text).ptr, question);
    INVARIANT(dns_type_format(question->type, text)[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    const uint8_t choice = take_choice(&input);
    size_t length = (size_t)take_choice(&input) << 8;
    length = min_size(length | take_choice(&input), size);
    struct slice query = slice_head(input, length);
    AUTO_FREE char *copy = exact_copy(query);
    query.ptr = copy;

    struct dns_question question;
    struct dns_answer answer = {0};
    if (!dns_read_question(query, &question, &answer.code))
        return 0;
    if (answer.code == DNS_NOERROR) {
        require_question(query, &question);
        fill_answer(&answer, &question, choice, slice_skip(input, length));
    }
    check_reply(&question, &answer, choice & OVER_STREAM);
    buf_free(&answer.records);
    return 0;
}
