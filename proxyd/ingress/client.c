#include "proxyd/ingress/client.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxyd/ingress/reply.h"

#define LINGER (2 * SECOND)

static void on_channel(void *owner)
{
    struct client *client = owner;
    client->phase->events->advance(client->phase);
}

static void on_deadline(struct deadline *deadline)
{
    struct client *client = CONTAINER_OF(deadline, struct client, deadline);
    client->phase->events->expire(client->phase);
}

static void delist_newcomer(struct client *client)
{
    client->ingress->newcomer_count -= link_is_listed(&client->newcomer);
    link_remove(&client->newcomer);
}

/* Nobody can tell whose the unidentified are, so to refuse the latest would let one guest shut out
 * every sandbox that has a token. An honest client speaks at once, and the oldest goes instead. */
static enum quota_result displace_newcomer(struct ingress *ingress, struct quota **quota)
{
    const struct quota_limits limits = {ingress->limits.connections, SIZE_MAX};
    if (ingress->newcomer_count >= ingress->limits.newcomers) {
        loop_count(ingress->loop, COUNT_LIMIT_NEWCOMERS);
        client_reset(CONTAINER_OF(list_first(&ingress->newcomers), struct client, newcomer));
    }
    return quota_take(ingress->quotas, "", &limits, quota);
}

static bool take_quota(struct ingress *ingress, const struct sandbox *sandbox, struct quota **quota,
                       struct trouble *limit)
{
    enum quota_result result =
        quota_take(ingress->quotas, sandbox ? sandbox->uid : "", &ingress->limits, quota);
    if (!sandbox && result == QUOTA_SANDBOX_FULL)
        result = displace_newcomer(ingress, quota);
    switch (result) {
    case QUOTA_TAKEN:
        return true;
    case QUOTA_ALL_FULL:
        loop_count(ingress->loop, COUNT_LIMIT_CONNECTIONS);
        *limit = trouble_of(TROUBLE_LIMIT, "the proxy has reached limits.connections (%zu)",
                            ingress->limits.connections);
        return false;
    case QUOTA_SANDBOX_FULL:
        loop_count(ingress->loop, COUNT_LIMIT_SANDBOX_CONNECTIONS);
        *limit = trouble_of(TROUBLE_LIMIT, "this sandbox has reached limits.sandbox_connections");
        return false;
    case QUOTA_NO_MEMORY:
        break;
    }
    *limit = trouble_out_of_memory();
    return false;
}

/* It gets no state at all, since having too much is why it is turned away. */
static void turn_away(int fd, const struct gate *gate, const struct trouble *limit)
{
    if (gate->kind != LISTEN_PROXY) { /* it may speak anything */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        close(fd);
        return;
    }
    AUTO_BUF struct buf out = {0};
    struct reply reply = reply_for_trouble(limit);
    reply_write_last(&reply, &out);
    send(fd, buf_slice(&out).ptr, buf_len(&out), MSG_NOSIGNAL);
    char unread[4096];
    recv(fd, unread, sizeof unread, 0); /* or closing would reset the connection */
    close(fd);
}

static enum identity identify(const struct client *client, struct slice token,
                              const struct sandbox **sandbox)
{
    return ingress_identify(client->ingress, &client->gate,
                            client->has_source ? &client->source : NULL, token, sandbox);
}

struct client *client_accept(struct ingress *ingress, int fd, const struct address *source,
                             const struct gate *gate)
{
    struct client draft = {.ingress = ingress, .gate = *gate, .has_source = source};
    struct trouble limit;
    if (source)
        draft.source = *source;
    (void)!identify(&draft, (struct slice){0}, &draft.sandbox);
    if (!take_quota(ingress, draft.sandbox, &draft.quota, &limit)) {
        turn_away(fd, gate, &limit);
        return NULL;
    }
    draft.channel = channel_open(ingress->loop, fd);
    struct client *client = draft.channel ? malloc(sizeof *client) : NULL;
    if (!client) {
        channel_close(draft.channel);
        quota_give(ingress->quotas, draft.quota);
        return NULL;
    }
    *client = draft;
    client->winding_down = ingress->draining;
    random_uuid(client->id);
    deadline_init(&client->deadline, ingress->loop, on_deadline);
    channel_own(client->channel, on_channel, client);
    list_append(&ingress->clients, &client->link);
    if (!client->sandbox) {
        list_append(&ingress->newcomers, &client->newcomer);
        ingress->newcomer_count++;
    }
    loop_count(ingress->loop, COUNT_CONNECTIONS);
    return client;
}

struct client *client_stand_in(const struct client *guest, bool limited, struct trouble *limit)
{
    static const struct quota_limits no_limits = {SIZE_MAX, SIZE_MAX};
    struct ingress *ingress = guest->ingress;
    struct quota *quota = NULL;
    bool counted = limited ? take_quota(ingress, guest->sandbox, &quota, limit)
                           : quota_take(ingress->quotas, guest->sandbox->uid, &no_limits, &quota) ==
                                 QUOTA_TAKEN;
    if (limited && !counted)
        return NULL;
    struct client *client = counted ? malloc(sizeof *client) : NULL;
    if (!client) {
        quota_give(ingress->quotas, quota);
        *limit = trouble_out_of_memory();
        return NULL;
    }
    *client = (struct client){
        .ingress = ingress,
        .sandbox = guest->sandbox,
        .quota = quota,
        .source = guest->source,
        .gate = guest->gate,
        .has_source = guest->has_source,
        .identified = true,
        .gave_token = true, /* so it stays that sandbox's for as long as the sandbox exists */
        .destination = guest->destination,
        .recorded = guest->recorded == RECORDED_ALLOW ? RECORDED_ALLOW : RECORDED_NOTHING,
        .stands_in = true,
    };
    memcpy(client->id, guest->id, sizeof client->id);
    deadline_init(&client->deadline, ingress->loop, on_deadline);
    meter_copy(client, guest);
    list_append(&ingress->clients, &client->link);
    return client;
}

enum identity client_identify(struct client *client, struct slice token, struct trouble *limit)
{
    const struct sandbox *sandbox;
    enum identity identity = identify(client, token, &sandbox);
    if (identity != IDENTITY_KNOWN || sandbox != client->sandbox) {
        meter_stop(client, "switched", NULL);
        client->recorded = RECORDED_NOTHING;
    }
    client->identified = identity == IDENTITY_KNOWN;
    client->gave_token = client->identified && sandbox->has_token;
    if (!client->identified || (sandbox == client->sandbox && !client->turned_away))
        return identity;
    budget_release(client);
    client->sandbox = sandbox;
    client->recorded = RECORDED_NOTHING;
    client->turned_away = !take_quota(client->ingress, sandbox, &client->quota, limit);
    client->winding_down |= client->turned_away;
    if (!client->turned_away)
        delist_newcomer(client);
    return identity;
}

bool client_take_upstream(struct client *client, struct trouble *limit)
{
    struct quota *same = NULL;
    bool taken = !client->upstreams || take_quota(client->ingress, client->sandbox, &same, limit);
    client->upstreams += taken;
    return taken;
}

void client_give_upstream(struct client *client)
{
    if (--client->upstreams)
        quota_give(client->ingress->quotas, client->quota);
}

void client_review_identity(struct client *client)
{
    const struct sandbox *before = client->sandbox;
    if (!before)
        return;
    const struct sandbox *now = sandbox_find(client->ingress->generation->sandboxes, before->name);
    bool same = now && strcmp(now->uid, before->uid) == 0 && sandbox_same_signs(now, before);
    /* Without a token, the client may now be another, or nobody. */
    if (same && client->identified && !client->gave_token) {
        const struct sandbox *found;
        same = identify(client, (struct slice){0}, &found) == IDENTITY_KNOWN && found == now;
    }
    if (same) {
        client->sandbox = now;
    } else {
        client->meter.end = "denied";
        client_reset(client);
    }
}

void client_review(struct client *client)
{
    if (client->phase->events->review)
        client->phase->events->review(client->phase);
}

void client_wind_down(struct client *client)
{
    client->winding_down = true;
    if (!client->stands_in)
        channel_poke(client->channel);
}

struct trouble client_parting(const struct client *client)
{
    const struct trouble *cut = client->ingress->cut;
    return cut ? *cut : trouble_of(TROUBLE_GUEST_GONE, "the guest's connection closed");
}

static void leave_phase(struct client *client)
{
    struct phase *phase = client->phase;
    if (!phase)
        return;
    client->phase = NULL;
    if (phase->events->leave)
        phase->events->leave(phase);
    phase->client = NULL;
    loop_free_later(client->ingress->loop, &phase->garbage);
}

void *client_enter(struct client *client, const struct phase_events *events, size_t size)
{
    struct phase *phase = calloc(1, size);
    if (!phase) {
        client_reset(client);
        return NULL;
    }
    leave_phase(client);
    *phase = (struct phase){.events = events, .client = client};
    client->phase = phase;
    deadline_clear(&client->deadline);
    if (!client->stands_in)
        channel_poke(client->channel);
    return phase;
}

static void end(struct client *client, void (*close_channel)(struct channel *))
{
    if (!client->channel && !client->stands_in)
        return;
    client->stands_in = false;
    leave_phase(client);
    meter_stop(client, close_channel == channel_reset ? "reset" : "closed", client->ingress->cut);
    if (client->channel)
        close_channel(client->channel);
    client->channel = NULL;
    deadline_stop(&client->deadline);
    delist_newcomer(client);
    budget_release(client);
    quota_give(client->ingress->quotas, client->quota);
    free(client->server_name);
    loop_free_later(client->ingress->loop, &client->link);
}

void client_close(struct client *client)
{
    end(client, channel_close);
}

void client_reset(struct client *client)
{
    end(client, channel_reset);
}

/* The last phase. Closing while the guest still sends would reset the connection and could cost it
 * the end of its response (RFC 9112 §9.6), so its input is read and dropped for a while. */
struct closing {
    struct phase phase;
    bool lingering;
};

static void advance_closing(struct phase *phase)
{
    struct closing *closing = (struct closing *)phase;
    struct client *client = phase->client;
    struct channel *channel = client->channel;
    buf_free(&channel->in);
    if (channel->write_failed) {
        client_reset(client);
    } else if (channel->shut && (channel->ended || client->ingress->draining)) {
        client_close(client);
    } else if (channel->shut && !closing->lingering) {
        closing->lingering = true;
        deadline_set(&client->deadline, LINGER);
    }
}

static void expire_closing(struct phase *phase)
{
    if (phase->client->channel->shut)
        client_close(phase->client);
    else
        client_reset(phase->client); /* what was not sent must not look like the end */
}

void client_finish(struct client *client, bool clean)
{
    static const struct phase_events events = {.advance = advance_closing,
                                               .expire = expire_closing};
    if (!client_enter(client, &events, sizeof(struct closing)))
        return;
    client->channel->lent = false;
    channel_pause(client->channel, false);
    channel_shut(client->channel, clean);
    deadline_set(&client->deadline, client->ingress->settings->timeouts_idle);
}
