#include "proxyd/ingress/redirect.h"

#include <stdlib.h>

#include "proxyd/http/h1_head.h"
#include "proxyd/ingress/greeting.h"
#include "proxyd/ingress/opening.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/stranger.h"
#include "proxyd/net/listener.h"

/* How long a silent guest is kept waiting: where its destination is allowed even so, and where only
 * a name in its first bytes could save it. */
#define SHORT_WAIT (90 * MILLISECOND)
#define LONG_WAIT (5 * SECOND)

/* Until this phase ends, the client's destination is the address that the guest dialled. */
struct redirect {
    struct phase phase;
    struct hello_reader hello;
    struct h1_head_reader head;
    bool timed_head; /* it has begun TLS or HTTP, and must finish within timeouts.head */
};

static void accept_silently(struct client *client)
{
    (void)client;
}

static void refuse_by_reset(struct client *client, struct reply *reply)
{
    buf_free(&reply->body);
    client_reset(client);
}

static const struct way_in by_tls = {accept_silently, refuse_by_reset, DENY_INSIDE_ALWAYS};
static const struct way_in by_http = {accept_silently, opening_refuse_in_http, DENY_INSIDE_NEVER};
static const struct way_in by_other = {accept_silently, refuse_by_reset, DENY_INSIDE_NEVER};

static struct verdict judge(const struct client *client, const struct host *host)
{
    const struct destination destination = {*host, client->destination.port};
    const struct question question = client_question(client, &destination);
    return authorize_connection(client->ingress->generation->snapshot, &question);
}

static bool is_allowed_by_rule(const struct client *client, const struct host *host)
{
    const struct verdict verdict = judge(client, host);
    return verdict.allowed && !verdict.observed;
}

static bool address_has_rule(const struct client *client)
{
    const struct question question = client_question(client, &client->destination);
    return authorize_by_address_rule(client->ingress->generation->snapshot, &question);
}

/* The destination of a connection whose first bytes name none. */
static struct host recall(const struct client *client)
{
    const struct host *address = &client->destination.host;
    const struct names_scope scope = ingress_names(client->ingress, client->sandbox);
    struct recalled recalled;
    names_recall(&scope, &address->address, &recalled);
    if (recalled.stand_in && recalled.count)
        return recalled.names[0];
    const struct host *only = NULL;
    for (size_t i = 0; i < recalled.count; i++) {
        if (!judge(client, &recalled.names[i]).allowed)
            continue;
        if (only)
            return *address;
        only = &recalled.names[i];
    }
    return only && !address_has_rule(client) ? *only : *address;
}

/* `given` is the name in the first bytes. The guest's address then plays no further part, so an
 * allowed name opens no way to an address of the guest's choice. */
static void proceed(struct client *client, struct slice given, const struct way_in *way, bool json)
{
    struct destination destination;
    struct error err;
    bool named = given.len && destination_parse(given, 1, &destination, &err) &&
                 !destination.host.is_address &&
                 (is_allowed_by_rule(client, &destination.host) || !address_has_rule(client));
    if (!named)
        destination.host = recall(client);
    destination.port = client->destination.port;
    free(client->server_name); /* the next phase reads the greeting again */
    client->server_name = NULL;
    opening_start(client, &destination, way, json);
}

static void await_rest(struct redirect *self)
{
    struct client *client = self->phase.client;
    if (!self->timed_head)
        deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
    self->timed_head = true;
    channel_acknowledge(client->channel);
}

/* A request that names a URL is for a proxy at that address, so its host is not the destination. */
static void read_host(struct redirect *self)
{
    struct client *client = self->phase.client;
    const struct http_limits limits = http_limits_of(client->ingress->settings);
    struct slice input = buf_slice(&client->channel->in);
    struct arena arena = {0};
    struct http_head head;
    while (slice_starts_with(input, SLICE("\r\n")))
        input = slice_skip(input, 2);
    enum h1_result result = h1_read_request(&self->head, input, &limits, &arena, &head);
    bool direct = result == H1_DONE && head.target.len && !head.scheme.len;
    if (result == H1_MORE && !client->channel->ended)
        await_rest(self);
    else if (result == H1_DONE)
        proceed(client, direct ? head.authority : (struct slice){0}, &by_http,
                reply_wants_json(&head));
    else
        proceed(client, (struct slice){0}, &by_other, false);
    arena_release(&arena);
}

static void advance(struct phase *phase)
{
    struct redirect *self = (struct redirect *)phase;
    struct client *client = phase->client;
    struct slice input = buf_slice(&client->channel->in);
    switch (greeting_read(client, &self->hello, true)) {
    case GREETING_TLS:
        proceed(client, slice_of(client->server_name), &by_tls, false);
        break;
    case GREETING_HTTP:
        read_host(self);
        break;
    case GREETING_OTHER:
        proceed(client, (struct slice){0}, &by_other, false);
        break;
    case GREETING_UNFINISHED:
        /* A word with no line end may be all that another protocol says before it waits. */
        if (input.len && h1_sniff_request(input) == H1_BAD)
            await_rest(self);
        break;
    case GREETING_REFUSED:
        break;
    }
}

static void expire(struct phase *phase)
{
    if (((struct redirect *)phase)->timed_head)
        greeting_expire(phase->client);
    else
        proceed(phase->client, (struct slice){0}, &by_other, false);
}

/* False, with the reason on record, unless it is a sandbox's and was redirected. */
static bool admit(struct client *client)
{
    struct endpoint dialled;
    struct trouble limit;
    client->bound = listener_original_destination(channel_fd(client->channel), &dialled);
    if (client->bound) {
        host_from_address(&dialled.address, &client->destination.host);
        client->destination.port = dialled.port;
    }
    if (client_identify(client, (struct slice){0}, &limit) != IDENTITY_KNOWN) {
        char text[DESTINATION_TEXT_SIZE];
        stranger_record(client,
                        client->bound ? destination_format(&client->destination, text) : SLICE(""),
                        stranger_cause(client));
        return false;
    }
    if (!client->bound)
        record_denial(client, DENY_MALFORMED,
                      "it was not redirected; proxy variables should name listen.proxy");
    return client->bound && !client->turned_away;
}

void redirect_start(struct client *client)
{
    static const struct phase_events events = {.advance = advance, .expire = expire};
    if (!client_enter(client, &events, sizeof(struct redirect)))
        return;
    if (!admit(client)) {
        client_reset(client);
        return;
    }
    const struct host unnamed = recall(client);
    int64_t longest = client->ingress->settings->timeouts_head;
    int64_t wait = judge(client, &unnamed).allowed ? SHORT_WAIT : LONG_WAIT;
    deadline_set(&client->deadline, wait < longest ? wait : longest);
}
