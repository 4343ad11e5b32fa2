#include "proxyd/ingress/opening.h"

#include "proxyd/control/route.h"
#include "proxyd/egress/dialer.h"
#include "proxyd/http/h1_head.h"
#include "proxyd/ingress/inspection.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/tunnel.h"

/* A guest that is silent for this long may be waiting for a server that speaks first. */
#define PEEK_WAIT (250 * MILLISECOND)
#define MOST_PEEKED (16 * KIB)

struct opening {
    struct phase phase;
    const struct way_in *way;
    bool json, accepted;
    bool inspect;  /* policy asks for it */
    bool peeking;  /* the guest's first bytes are awaited, to see whether a tunnel is needed */
    bool readable; /* they showed that it is not */
    const struct settings *dialed_under; /* only ever compared */
    struct lookup lookup;
    struct addresses addresses;
    struct receipt receipt;
    struct dial *dial;
};

static void accept_once(struct opening *self)
{
    if (!self->accepted)
        self->way->accept(self->phase.client);
    self->accepted = true;
}

static void refuse(struct opening *self, struct reply *reply)
{
    if (self->accepted) {
        buf_free(&reply->body);
        client_reset(self->phase.client);
    } else {
        self->way->refuse(self->phase.client, reply);
    }
}

void opening_refuse_in_http(struct client *client, struct reply *reply)
{
    reply_write_last(reply, channel_output(client->channel));
    client_finish(client, true);
}

static void fail(struct opening *self, const struct trouble *trouble)
{
    struct reply reply = reply_for_trouble(trouble);
    measure_trouble(&self->phase.client->ingress->loop->measures, trouble);
    meter_stop(self->phase.client, "failed", trouble);
    refuse(self, &reply);
}

/* Most clients hide the body of a refused CONNECT, so the refusal is given inside instead. */
static void deny(struct opening *self, struct verdict verdict, const struct address *address)
{
    struct client *client = self->phase.client;
    struct ruling ruling = ruling_on(client, &client->destination, verdict);
    struct trouble limit;
    ruling.address = address;
    record_ruling(client, &ruling, NULL);
    client->recorded = RECORDED_DENIAL;
    bool inside = self->way->denies_inside == DENY_INSIDE_ALWAYS ||
                  (self->way->denies_inside == DENY_INSIDE_BY_SETTING &&
                   client->ingress->settings->deny_connect.index == DENY_CONNECT_TLS);
    if (inside && inspection_prepare(client, &limit)) {
        accept_once(self);
        inspection_start(client);
        return;
    }
    struct reply reply = reply_for_denial(&ruling, self->json);
    refuse(self, &reply);
}

static void on_dialed(void *context, struct channel *channel, const struct address *address,
                      const struct trouble *trouble)
{
    struct opening *self = context;
    self->dial = NULL;
    if (trouble) {
        fail(self, trouble);
        return;
    }
    accept_once(self);
    tunnel_start(self->phase.client, channel, address);
}

static void dial(struct opening *self)
{
    struct client *client = self->phase.client;
    const struct dial_request request = {
        .destination = &client->destination,
        .addresses = self->addresses,
        .tunnel = true,
        .done = on_dialed,
        .context = self,
    };
    self->dialed_under = client->ingress->settings;
    self->dial = dial_start(client->ingress->egress, &request);
    if (!self->dial) {
        struct trouble trouble = trouble_out_of_memory();
        fail(self, &trouble);
    }
}

static void on_recorded(struct receipt *receipt, const struct trouble *trouble)
{
    struct opening *self = CONTAINER_OF(receipt, struct opening, receipt);
    struct client *client = self->phase.client;
    struct trouble limit;
    if (trouble) {
        fail(self, trouble);
    } else if (!self->inspect && !self->readable) {
        dial(self);
    } else if (inspection_prepare(client, &limit)) {
        accept_once(self);
        inspection_start(client);
    } else {
        fail(self, &limit);
    }
}

static void record_allow(struct opening *self, struct verdict verdict)
{
    struct client *client = self->phase.client;
    struct ruling ruling = ruling_on(client, &client->destination, verdict);
    ruling.address = self->addresses.count ? self->addresses.items : NULL;
    ruling.verdict.inspect |= self->readable;
    record_ruling(client, &ruling, NULL);
    client->recorded = RECORDED_ALLOW;
    meter_start(client, &ruling);
}

/* Parents often refuse CONNECT to port 80, and plain HTTP needs none. */
static bool seeks_http(const struct client *client)
{
    const struct parent *parent =
        route_parent(client->ingress->settings, &client->destination.host);
    return parent && parent_speaks_http(parent) && client->destination.port == TUNNEL_HTTP_PORT;
}

static bool seeks_tls(const struct client *client)
{
    return client->ingress->settings->tls_inspect.index == INSPECT_ALL;
}

static void stop_peeking(struct phase *phase)
{
    struct opening *self = (struct opening *)phase;
    struct client *client = phase->client;
    const struct question question = client_question(client, &client->destination);
    self->peeking = false;
    deadline_clear(&client->deadline);
    record_allow(self, judge_connection(client->ingress->generation, &question));
    recorder_await(client->ingress, &self->receipt);
}

/* This only spares a dial. What it misses, the tunnel still hands over to be inspected. */
static void peek(struct opening *self)
{
    const struct client *client = self->phase.client;
    struct slice input = buf_slice(&client->channel->in);
    if (input.len == 0)
        return;
    self->readable = (seeks_tls(client) && slice_starts_with(input, SLICE("\x16\x03"))) ||
                     (seeks_http(client) && h1_sniff_request(input) == H1_DONE);
    if (self->readable || !seeks_http(client) || h1_sniff_request(input) == H1_BAD)
        stop_peeking(&self->phase);
}

static void start_peeking(struct opening *self)
{
    struct client *client = self->phase.client;
    accept_once(self);
    self->peeking = true;
    deadline_set(&client->deadline, PEEK_WAIT);
    channel_poke(client->channel);
}

static void on_resolved(struct lookup *lookup, const struct addresses *addresses,
                        const struct trouble *trouble)
{
    struct opening *self = CONTAINER_OF(lookup, struct opening, lookup);
    struct client *client = self->phase.client;
    const struct generation *generation = client->ingress->generation;
    const struct question question = client_question(client, &client->destination);
    struct addresses *passed = &self->addresses;
    if (addresses)
        *passed = *addresses;
    struct verdict verdict =
        addresses ? judge_addresses(generation, &question, passed->items, &passed->count)
                  : judge_connection(generation, &question);
    if (!verdict.allowed) {
        deny(self, verdict, addresses ? passed->items : NULL);
        return;
    }
    self->inspect = verdict.inspect;
    if (!trouble && !self->inspect && (seeks_tls(client) || seeks_http(client))) {
        start_peeking(self);
        return;
    }
    record_allow(self, verdict);
    /* Under inspection each request resolves again, and its 502 is one that clients show. */
    if (trouble && !self->inspect)
        fail(self, trouble);
    else
        recorder_await(client->ingress, &self->receipt);
}

static void decide(struct opening *self)
{
    struct client *client = self->phase.client;
    const struct question question = client_question(client, &client->destination);
    struct verdict verdict = judge_connection(client->ingress->generation, &question);
    self->addresses.count = 0;
    self->readable = false;
    self->lookup.asker = table_hash(slice_of(client->sandbox->uid));
    if (!verdict.allowed) {
        deny(self, verdict, NULL);
    } else if (recorder_refuses(client)) {
        const struct trouble trouble = record_refusal(client, &client->destination, NULL);
        fail(self, &trouble);
    } else {
        resolver_look_up(client->ingress->egress->resolver, &client->destination.host,
                         &self->lookup);
    }
}

static void leave(struct phase *phase)
{
    struct opening *self = (struct opening *)phase;
    struct client *client = phase->client;
    /* The name has gone to DNS, and a name can carry data. */
    if (link_is_listed(&self->lookup.link) || self->peeking) {
        const struct ruling ruling =
            ruling_on(client, &client->destination, (struct verdict){.allowed = true});
        record_ruling(client, &ruling, NULL);
    }
    self->peeking = false;
    deadline_clear(&client->deadline);
    link_remove(&self->lookup.link);
    link_remove(&self->receipt.link);
    dial_cancel(self->dial);
    self->dial = NULL;
}

/* Starts again if the decision that is being carried out no longer stands. */
static void review(struct phase *phase)
{
    struct opening *self = (struct opening *)phase;
    const struct generation *generation = phase->client->ingress->generation;
    const struct question question = client_question(phase->client, &phase->client->destination);
    struct addresses passed = self->addresses;
    struct verdict verdict =
        passed.count ? judge_addresses(generation, &question, passed.items, &passed.count)
                     : judge_connection(generation, &question);
    bool decided = !link_is_listed(&self->lookup.link);
    bool rerouted = self->dial && self->dialed_under != generation->settings;
    if (verdict.allowed && !rerouted && passed.count == self->addresses.count &&
        (!decided || verdict.inspect == self->inspect))
        return;
    leave(phase);
    decide(self);
}

/* What the guest sends early waits for the next phase. */
static void advance(struct phase *phase)
{
    struct channel *channel = phase->client->channel;
    struct opening *self = (struct opening *)phase;
    if (self->peeking)
        peek(self);
    channel_pause(channel, buf_len(&channel->in) > (self->peeking ? MOST_PEEKED : 0));
    if (channel->error || channel->write_failed)
        client_close(phase->client);
}

void opening_start(struct client *client, const struct destination *destination,
                   const struct way_in *way, bool json)
{
    /* The resolver and the dialer have timers of their own. */
    static const struct phase_events events = {advance, stop_peeking, review, leave};
    struct opening *self = client_enter(client, &events, sizeof *self);
    if (!self)
        return;
    meter_stop(client, "switched", NULL);
    client->destination = *destination;
    client->bound = true;
    self->way = way;
    self->json = json;
    self->lookup.done = on_resolved;
    self->receipt.done = on_recorded;
    decide(self);
}
