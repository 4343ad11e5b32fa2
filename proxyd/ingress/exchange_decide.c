#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "credstore/credential.h"
#include "proxyd/ingress/exchange_private.h"
#include "proxyd/ingress/token_call.h"

/* How long a pooled connection may have been idle for a request that cannot be sent twice, when the
 * guest has connected afresh and so does not expect to meet a connection that is just closing. */
#define SURELY_ALIVE SECOND

static struct question question_of(const struct exchange *self)
{
    return client_question(self->client, &self->destination);
}

static struct http_question http_question_of(const struct exchange *self)
{
    return (struct http_question){self->head.method, self->head.target, &self->head.fields};
}

static struct verdict judge_request(const struct exchange *self)
{
    const struct question question = question_of(self);
    const struct http_question request = http_question_of(self);
    return authorize_request(self->client->ingress->generation->snapshot, &question, &request);
}

static struct verdict judge_destination(const struct exchange *self)
{
    const struct question question = question_of(self);
    return judge_connection(self->client->ingress->generation, &question);
}

/* Requests in absolute form have no CONNECT, so the first to a destination stands for one. */
static void record_connection_once(struct exchange *self)
{
    struct client *client = self->client;
    if (client->recorded == RECORDED_ALLOW &&
        (client->bound || destination_equal(&client->destination, &self->destination)))
        return;
    struct ruling ruling = ruling_on(client, &self->destination, judge_destination(self));
    if (!ruling.verdict.allowed)
        return;
    ruling.verdict.inspect = true;
    ruling.address = self->addresses.count ? self->addresses.items : NULL;
    meter_stop(client, "switched", NULL);
    record_ruling(client, &ruling, NULL);
    client->destination = self->destination;
    client->recorded = RECORDED_ALLOW;
    meter_start(client, &ruling);
}

static void record_request(struct exchange *self, struct verdict verdict,
                           const struct injection *injection)
{
    const struct http_question request = http_question_of(self);
    struct ruling ruling = ruling_on(self->client, &self->destination, verdict);
    ruling.request = &request;
    ruling.address = self->addresses.count ? self->addresses.items : NULL;
    /* A refused connection stays refused on record unless something is let through it. */
    if (verdict.allowed || self->client->recorded != RECORDED_DENIAL)
        record_connection_once(self);
    record_ruling(self->client, &ruling, injection);
    self->allowed |= verdict.allowed;
}

void exchange_record_lookup(struct exchange *self)
{
    if ((!link_is_listed(&self->lookup.link) && !self->supply_wait.supply) || self->admitted)
        return;
    link_remove(&self->lookup.link);
    supply_wait_cancel(&self->supply_wait);
    record_request(self, (struct verdict){.allowed = true}, NULL);
}

static void refuse(struct exchange *self, const struct ruling *ruling)
{
    struct reply reply = reply_for_denial(ruling, reply_wants_json(&self->head));
    if (ruling->verdict.kind == DENY_MISMATCH && self->head.http2)
        reply.status = 421; /* it then asks again on a connection to that host */
    exchange_reply(self, &reply);
}

static void deny_connection(struct exchange *self, struct verdict verdict,
                            const struct address *address)
{
    struct client *client = self->client;
    struct ruling ruling = ruling_on(client, &self->destination, verdict);
    ruling.address = address;
    if (client->recorded != RECORDED_DENIAL)
        record_ruling(client, &ruling, NULL);
    client->recorded = RECORDED_NOTHING;
    client->winding_down |= client->bound;
    refuse(self, &ruling);
}

static void deny_request(struct exchange *self, struct verdict verdict)
{
    const struct http_question request = http_question_of(self);
    struct ruling ruling = ruling_on(self->client, &self->destination, judge_destination(self));
    if (!ruling.verdict.allowed) {
        deny_connection(self, ruling.verdict, NULL);
        return;
    }
    record_request(self, verdict, NULL);
    ruling.verdict = verdict;
    ruling.request = &request;
    refuse(self, &ruling);
}

static bool may_dial(struct claim *claim, struct trouble *limit)
{
    return exchange_occupy(CONTAINER_OF(claim, struct exchange, claim), NULL, limit);
}

static bool join_upstream(struct exchange *self, struct upstream *upstream)
{
    struct trouble limit;
    if (!exchange_occupy(self, upstream, &limit)) {
        exchange_fail(self, &limit);
        return false;
    }
    struct stream *stream = upstream->codec->open_stream(upstream);
    if (!stream) {
        exchange_fail_for_memory(self);
        return false;
    }
    stream_join(&self->upstream, stream);
    self->addresses.items[0] = upstream->address;
    self->addresses.count = 1;
    return true;
}

static void on_claimed(struct claim *claim, struct upstream *upstream,
                       const struct trouble *trouble)
{
    struct exchange *self = CONTAINER_OF(claim, struct exchange, claim);
    if (trouble)
        exchange_fail(self, trouble);
    else if (join_upstream(self, upstream))
        exchange_send(self);
}

static void dial(struct exchange *self)
{
    self->claim.addresses = &self->addresses;
    self->claim.may_dial = may_dial;
    self->claim.done = on_claimed;
    claim_start(&self->claim, self->origin);
}

static void resolve(struct exchange *self)
{
    self->addresses.count = 0;
    self->lookup.asker = table_hash(slice_of(self->client->sandbox->uid));
    resolver_look_up(self->client->ingress->egress->resolver, &self->destination.host,
                     &self->lookup);
}

static void on_recorded(struct receipt *receipt, const struct trouble *trouble)
{
    struct exchange *self = CONTAINER_OF(receipt, struct exchange, receipt);
    if (trouble) {
        self->client->recorded = self->client->bound ? self->client->recorded : RECORDED_NOTHING;
        exchange_fail(self, trouble);
    } else if (self->upstream.peer) {
        exchange_send(self);
    } else if (self->retries) {
        resolve(self);
    } else {
        dial(self);
    }
}

static void refuse_credential(struct exchange *self, const struct inject_outcome *outcome)
{
    char detail[512];
    (void)snprintf(detail, sizeof detail,
                   "the request brings a credential of its own, and the mode of the secret %s is "
                   "strict; send its sentinel, or no credential",
                   outcome->culprit->name.ptr);
    const struct verdict verdict = {.kind = DENY_MISMATCH, .detail = detail};
    const struct http_question request = http_question_of(self);
    struct ruling ruling = ruling_on(self->client, &self->destination, verdict);
    ruling.request = &request;
    record_request(self, verdict, &outcome->noted);
    struct reply reply = reply_for_denial(&ruling, reply_wants_json(&self->head));
    exchange_reply(self, &reply);
}

static void admit(struct exchange *self, struct verdict verdict)
{
    struct inject_outcome outcome;
    struct trouble trouble;
    self->observed = verdict.observed;
    switch (exchange_inject(self, &outcome)) {
    case INJECT_DONE:
        record_request(self, verdict, &outcome.noted);
        self->admitted = true;
        recorder_await(self->client->ingress, &self->receipt);
        break;
    case INJECT_DUE:
        exchange_let_go(self, NULL);
        exchange_await_secret(self, outcome.culprit);
        break;
    case INJECT_FAILED:
        record_request(self, verdict, &outcome.noted);
        trouble = trouble_of(TROUBLE_SECRET, "the secret %s is not available: %s",
                             outcome.culprit->name.ptr, outcome.failure);
        exchange_fail(self, &trouble);
        break;
    case INJECT_REFUSED:
        refuse_credential(self, &outcome);
        break;
    case INJECT_NO_MEMORY:
        exchange_fail_for_memory(self);
        break;
    }
}

static struct verdict judge_route(const struct exchange *self, struct addresses *addresses)
{
    const struct question question = question_of(self);
    return judge_addresses(self->client->ingress->generation, &question, addresses->items,
                           &addresses->count);
}

static void on_resolved(struct lookup *lookup, const struct addresses *addresses,
                        const struct trouble *trouble)
{
    struct exchange *self = CONTAINER_OF(lookup, struct exchange, lookup);
    if (trouble) {
        if (!self->admitted)
            record_request(self, judge_request(self), NULL);
        exchange_fail(self, trouble);
        return;
    }
    self->addresses = *addresses;
    struct verdict verdict = judge_route(self, &self->addresses);
    if (!verdict.allowed)
        deny_connection(self, verdict, self->addresses.items);
    else if (self->admitted)
        dial(self);
    else /* a review would have ended it if this had changed to a denial */
        admit(self, judge_request(self));
}

static void route(struct exchange *self, struct verdict verdict)
{
    const struct client *client = self->client;
    self->origin = origin_acquire(
        client->ingress->egress, client->sandbox->name, client->sandbox->uid, &self->destination,
        (struct route){self->tls, self->head.http2, self->head.websocket});
    if (!self->origin) {
        exchange_fail_for_memory(self);
        return;
    }
    bool delicate = self->first && !http_is_idempotent(&self->head);
    struct upstream *pooled =
        origin_find_upstream(self->origin, delicate ? SURELY_ALIVE : INT64_MAX);
    if (!pooled) {
        resolve(self);
    } else if (join_upstream(self, pooled)) {
        loop_count(client->ingress->loop, COUNT_REUSES);
        admit(self, verdict);
    }
}

/* A review would have ended it if it had been denied meanwhile. */
static void on_supplied(struct supply_wait *wait)
{
    struct exchange *self = CONTAINER_OF(wait, struct exchange, supply_wait);
    route(self, judge_request(self));
}

/* Case, a final dot and the scheme's own port make no difference. */
static bool names_destination(const struct exchange *self, struct slice authority)
{
    struct destination named;
    struct error err;
    return destination_parse(authority, self->destination.port, &named, &err) &&
           host_equal(&named.host, &self->destination.host) &&
           (named.port == self->destination.port || named.port == (self->tls ? 443 : 80));
}

/* False, with the exchange over, if the request is for another host than its connection. */
static bool check_names(struct exchange *self)
{
    const struct client *client = self->client;
    struct slice authority = self->head.authority;
    const struct field *host = fields_find(&self->head.fields, SLICE("host"));
    bool agrees = !authority.ptr || names_destination(self, authority);
    if (agrees && host && host->value.ptr != authority.ptr) {
        authority = host->value;
        agrees = names_destination(self, authority);
    }
    if (agrees && !client->server_name)
        return true;
    char text[DESTINATION_TEXT_SIZE];
    char detail[1024];
    (void)snprintf(detail, sizeof detail,
                   "the %s is %s, but the connection is to %s; connect to that name",
                   agrees ? "TLS server name" : "request's host",
                   agrees ? client->server_name : SHOWN(authority),
                   destination_format(&self->destination, text).ptr);
    const struct verdict mismatch = {.kind = DENY_MISMATCH, .detail = detail};
    const struct verdict connection = judge_destination(self);
    if (client->server_name)
        deny_connection(self, connection.allowed ? mismatch : connection, NULL);
    else
        deny_request(self, mismatch);
    return false;
}

/* RFC 9112 §3.2.2: the origin must see the host that was judged, whatever Host the guest sent. */
static bool settle_host(struct exchange *self)
{
    struct http_head *head = &self->head;
    char text[DESTINATION_TEXT_SIZE];
    if (!head->authority.ptr) {
        head->authority = destination_format(&self->destination, text);
        return arena_keep(&self->arena, &head->authority);
    }
    struct field *host = head->scheme.len ? fields_find(&head->fields, SLICE("host")) : NULL;
    if (host)
        host->value = head->authority;
    return true;
}

/* RFC 9110 §7.6.2. False, with the exchange over, if the request is to go no further. */
static bool count_hop(struct exchange *self, struct verdict verdict)
{
    bool counted = http_method_is(&self->head, "TRACE") || http_method_is(&self->head, "OPTIONS");
    struct field *field = counted ? fields_find(&self->head.fields, SLICE("max-forwards")) : NULL;
    uint64_t hops;
    if (!field || !slice_to_uint(field->value, UINT64_MAX, &hops))
        return true;
    if (hops == 0) {
        record_request(self, verdict, NULL);
        self->response_ended = true;
        struct reply reply = reply_for_last_hop();
        exchange_reply(self, &reply);
        return false;
    }
    char digits[24];
    field->value =
        (struct slice){digits, (size_t)snprintf(digits, sizeof digits, "%" PRIu64, hops - 1)};
    if (arena_keep(&self->arena, &field->value))
        return true;
    exchange_fail_for_memory(self);
    return false;
}

void exchange_decide(struct exchange *self)
{
    self->lookup.done = on_resolved;
    self->receipt.done = on_recorded;
    self->supply_wait.done = on_supplied;
    if (recorder_refuses(self->client) && judge_destination(self).allowed) {
        const struct http_question request = http_question_of(self);
        const struct trouble trouble = record_refusal(self->client, &self->destination, &request);
        exchange_fail(self, &trouble);
        return;
    }
    if (http_method_is(&self->head, "CONNECT")) {
        deny_request(self, (struct verdict){
                               .kind = DENY_UNINSPECTABLE,
                               .detail = "CONNECT is not passed on inside an inspected connection",
                           });
        return;
    }
    if (self->client->bound && !check_names(self))
        return;
    struct verdict verdict = judge_request(self);
    if (!verdict.allowed)
        deny_request(self, verdict);
    else if (!settle_host(self))
        exchange_fail_for_memory(self);
    else if (count_hop(self, verdict) && !token_call_intercept(self, verdict.observed))
        route(self, verdict);
}

/* Never on an idle HTTP/1.1 connection: the pool's others may be as stale. */
void exchange_retry(struct exchange *self)
{
    loop_count(self->client->ingress->loop, COUNT_RETRIES);
    exchange_vacate(self);
    if (!link_is_listed(&self->receipt.link))
        resolve(self);
}

void exchange_review(struct exchange *self, bool secrets_changed)
{
    struct verdict verdict = judge_request(self);
    if (!verdict.allowed) {
        exchange_record_lookup(self);
        deny_request(self, verdict);
        return;
    }
    secrets_changed |= verdict.observed != self->observed;
    struct addresses passed = self->addresses;
    if (passed.count)
        verdict = judge_route(self, &passed);
    if (!verdict.allowed) {
        deny_connection(self, verdict, passed.items);
    } else if (self->sent) {
        self->replayable &= !secrets_changed; /* its fields hold the old ones */
    } else if (self->supply_wait.supply && secrets_changed) {
        supply_wait_cancel(&self->supply_wait);
        route(self, judge_request(self));
    } else if (self->admitted && (secrets_changed || passed.count != self->addresses.count)) {
        exchange_let_go(self, NULL);
        self->admitted = false;
        route(self, judge_request(self));
    }
}
