#include "proxyd/ingress/tunnel.h"

#include <stdlib.h>

#include "proxyd/control/route.h"
#include "proxyd/egress/h1_origin.h"
#include "proxyd/ingress/greeting.h"
#include "proxyd/ingress/inspection.h"
#include "proxyd/ingress/recorder.h"

/* A guest that is silent for this long may be waiting for a server that speaks first. */
#define FIRST_WORD_WAIT (5 * MILLISECOND)

struct tunnel {
    struct phase phase;
    struct channel *origin;
    struct address address;
    struct flow out, back;
    struct hello_reader hello;
    bool greeting; /* the guest has begun, and its bytes are being held */
    bool prompted; /* the origin knows of the connection, though the guest has sent nothing */
    bool open;     /* they have passed */
    bool tls;      /* they were a ClientHello */
    bool poolable; /* the origin's connection is direct, and made under the settings in force */
};

/* A tunnel to a name may carry TLS for that name only. One to an address may carry any name that
 * no rule would have stopped or inspected. */
static bool check_server_name(struct client *client)
{
    struct destination named = {.port = client->destination.port};
    struct verdict verdict = {0};
    struct error err;
    if (!client->server_name)
        return true;
    if (client->destination.host.is_address &&
        host_parse(slice_of(client->server_name), &named.host, &err)) {
        const struct question question = client_question(client, &named);
        verdict = authorize_server_name(client->ingress->generation->snapshot, &question);
    }
    if (!verdict.allowed) {
        greeting_record_mismatch(client, verdict);
        client_reset(client);
    }
    return verdict.allowed;
}

static bool must_inspect_tls(const struct tunnel *self)
{
    return self->tls && self->phase.client->ingress->settings->tls_inspect.index == INSPECT_ALL;
}

/* Where it can, the connection that was dialled serves the first request, so the origin sees only
 * one. */
static void inspect_instead(struct tunnel *self)
{
    struct client *client = self->phase.client;
    if (self->back.moved) {
        record_denial(client, DENY_UNINSPECTABLE, "the origin spoke before the guest's request");
        client_reset(client);
        return;
    }
    free(client->server_name); /* the greeting is read again */
    client->server_name = NULL;
    struct origin *origin = NULL;
    if (self->poolable && !self->tls)
        origin = origin_acquire(client->ingress->egress, client->sandbox->name,
                                client->sandbox->uid, &client->destination, (struct route){0});
    if (origin) {
        (void)!h1_origin_start(origin, self->origin, &self->address);
        self->origin = NULL;
        origin_release(origin);
    }
    client->meter.tunnel = false;
    inspection_start(client);
}

/* False if the tunnel is over. */
static bool read_greeting(struct tunnel *self)
{
    struct client *client = self->phase.client;
    struct slice input = buf_slice(&client->channel->in);
    switch (greeting_read(client, &self->hello, client->destination.port == TUNNEL_HTTP_PORT)) {
    case GREETING_UNFINISHED:
        if (input.len && !self->greeting)
            deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
        self->greeting = input.len > 0;
        channel_pause(client->channel, false);
        return true;
    case GREETING_HTTP:
        inspect_instead(self);
        return false;
    case GREETING_REFUSED:
        return false;
    case GREETING_TLS:
        self->tls = true;
        if (!must_inspect_tls(self))
            break;
        inspect_instead(self);
        return false;
    case GREETING_OTHER:
        break;
    }
    self->greeting = false;
    self->open = true;
    return check_server_name(client);
}

static void advance(struct phase *phase)
{
    struct tunnel *self = (struct tunnel *)phase;
    struct client *client = phase->client;
    struct channel *guest = client->channel;
    struct pipes *pipes = &client->ingress->pipes;
    const uint64_t sent = self->out.moved;
    const uint64_t received = self->back.moved;
    if (!self->open && !read_greeting(self))
        return;
    bool alive = (!self->open || flow_pump(&self->out, pipes, guest, self->origin)) &&
                 flow_pump(&self->back, pipes, self->origin, guest);
    bool moved = sent != self->out.moved || received != self->back.moved;
    if (moved)
        meter_count(client, self->out.moved - sent, self->back.moved - received);
    if (!alive) {
        client_reset(client);
    } else if (guest->shut && self->origin->shut) {
        client_close(client);
    } else if (!self->greeting && moved) {
        deadline_set(&client->deadline, client->ingress->settings->timeouts_idle);
    }
}

static void on_origin(void *owner)
{
    advance(owner);
}

static void expire(struct phase *phase)
{
    struct tunnel *self = (struct tunnel *)phase;
    struct client *client = phase->client;
    if (self->greeting) {
        greeting_expire(client);
    } else if (!self->prompted && self->out.moved + self->back.moved == 0) {
        self->prompted = true;
        channel_acknowledge(self->origin);
        deadline_set(&client->deadline, client->ingress->settings->timeouts_idle);
    } else {
        loop_count(client->ingress->loop, COUNT_TIMEOUT_IDLE);
        client->meter.end = "idle";
        client_reset(client);
    }
}

static void review(struct phase *phase)
{
    struct tunnel *self = (struct tunnel *)phase;
    struct client *client = phase->client;
    const struct question question = client_question(client, &client->destination);
    size_t count = 1;
    struct verdict verdict =
        judge_addresses(client->ingress->generation, &question, &self->address, &count);
    self->poolable = false;
    if (verdict.allowed && !verdict.inspect && !must_inspect_tls(self)) {
        check_server_name(client);
        return;
    }
    if (verdict.allowed)
        verdict = (struct verdict){
            .kind = DENY_UNINSPECTABLE,
            .detail = "the tunnel was closed because its destination must now be inspected",
        };
    struct ruling ruling = ruling_on(client, &client->destination, verdict);
    ruling.address = &self->address;
    record_ruling(client, &ruling, NULL);
    client_reset(client);
}

static void leave(struct phase *phase)
{
    struct tunnel *self = (struct tunnel *)phase;
    struct pipes *pipes = &phase->client->ingress->pipes;
    flow_stop(&self->out, pipes);
    flow_stop(&self->back, pipes);
    /* Unless the guest's end has been passed on, the origin must not take this for one. */
    if (self->origin && self->origin->shut)
        channel_close(self->origin);
    else
        channel_reset(self->origin);
}

static size_t weigh(struct phase *phase)
{
    const struct channel *origin = ((struct tunnel *)phase)->origin;
    return origin ? channel_weight(origin) : 0;
}

void tunnel_start(struct client *client, struct channel *origin, const struct address *address)
{
    static const struct phase_events events = {advance, expire, review, leave, weigh};
    struct tunnel *self = client_enter(client, &events, sizeof *self);
    if (!self) {
        channel_close(origin);
        return;
    }
    self->origin = origin;
    self->address = client->meter.address = *address;
    self->poolable = !route_parent(client->ingress->settings, &client->destination.host);
    channel_own(origin, on_origin, self);
    deadline_set(&client->deadline, FIRST_WORD_WAIT);
    loop_count(client->ingress->loop, COUNT_TUNNELS);
}
