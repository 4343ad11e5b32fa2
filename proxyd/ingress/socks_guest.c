#include "proxyd/ingress/socks_guest.h"

#include "proxyd/ingress/opening.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/stranger.h"
#include "proxyd/net/socks.h"

enum step {
    STEP_OFFER,
    STEP_LOGIN,
    STEP_REQUEST,
};

struct socks_guest {
    struct phase phase;
    enum step step;
};

/* Says no in the form that the guest is waiting for. Only a request's answer has a `code`. */
static void decline(struct socks_guest *self, enum socks_code code)
{
    struct buf *out = channel_output(self->phase.client->channel);
    if (self->step == STEP_OFFER)
        socks_write_answer(out, SOCKS_VERSION, SOCKS_METHOD_NONE);
    else if (self->step == STEP_LOGIN)
        socks_write_answer(out, SOCKS_LOGIN_VERSION, SOCKS_FAILED);
    else
        socks_write_reply(out, code);
    client_finish(self->phase.client, true);
}

static void refuse_malformed(struct socks_guest *self, enum counter counter, enum socks_code code,
                             const char *cause)
{
    loop_count(self->phase.client->ingress->loop, counter);
    record_denial(self->phase.client, DENY_MALFORMED, cause);
    decline(self, code);
}

/* False, with the guest answered, unless it is a sandbox. */
static bool identify(struct socks_guest *self, struct slice token)
{
    struct client *client = self->phase.client;
    struct trouble limit;
    enum identity identity = client_identify(client, token, &limit);
    if (identity == IDENTITY_KNOWN)
        return true;
    const char *cause =
        token.len ? STRANGER_WRONG_TOKEN : "send the sandbox's token as the SOCKS5 password";
    stranger_record(client, (struct slice){0},
                    identity == IDENTITY_REFUSED ? stranger_cause(client) : cause);
    decline(self, SOCKS_NOT_ALLOWED);
    return false;
}

static void take_offer(struct socks_guest *self, const struct socks_message *offer)
{
    bool password = slice_has(offer->methods, SOCKS_METHOD_PASSWORD);
    if (!password && !slice_has(offer->methods, SOCKS_METHOD_OPEN)) {
        refuse_malformed(self, COUNT_MALFORMED, SOCKS_FAILED,
                         "the SOCKS5 client offers neither a password nor to go without one");
    } else if (password || identify(self, (struct slice){0})) {
        socks_write_answer(channel_output(self->phase.client->channel), SOCKS_VERSION,
                           password ? SOCKS_METHOD_PASSWORD : SOCKS_METHOD_OPEN);
        self->step = password ? STEP_LOGIN : STEP_REQUEST;
    }
}

static void take_login(struct socks_guest *self, const struct socks_message *login)
{
    if (!identify(self, login->password))
        return;
    socks_write_answer(channel_output(self->phase.client->channel), SOCKS_LOGIN_VERSION,
                       SOCKS_SUCCEEDED);
    self->step = STEP_REQUEST;
}

static void accept_request(struct client *client)
{
    socks_write_reply(channel_output(client->channel), SOCKS_SUCCEEDED);
}

static enum socks_code code_for(const struct reply *reply)
{
    static const struct {
        const char *error;
        enum socks_code code;
    } codes[] = {
        {"http_request_denied", SOCKS_NOT_ALLOWED},
        {"destination_ip_prohibited", SOCKS_NOT_ALLOWED},
        {"dns_error", SOCKS_HOST_UNREACHABLE},
        {"dns_timeout", SOCKS_HOST_UNREACHABLE},
        {"destination_ip_unroutable", SOCKS_NETWORK_UNREACHABLE},
        {"connection_refused", SOCKS_REFUSED},
        {"connection_timeout", SOCKS_TIMED_OUT},
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (strcmp(codes[i].error, reply->error) == 0)
            return codes[i].code;
    }
    return SOCKS_FAILED;
}

static void refuse_request(struct client *client, struct reply *reply)
{
    socks_write_reply(channel_output(client->channel), code_for(reply));
    buf_free(&reply->body);
    client_finish(client, true);
}

static bool read_destination(const struct socks_message *request, struct destination *destination,
                             struct error *err)
{
    destination->port = request->port;
    if (!request->named)
        host_from_address(&request->address, &destination->host);
    else if (!host_parse(request->name, &destination->host, err))
        return false;
    return request->port || FAIL_INVALID(err, "the port is 0; give one from 1 to 65535");
}

static void take_request(struct socks_guest *self, const struct socks_message *request)
{
    /* Nothing says that HTTP will follow, so a denial is never accepted to be explained inside. */
    static const struct way_in by_socks = {accept_request, refuse_request};
    struct client *client = self->phase.client;
    struct destination destination = {0};
    struct error err;
    if (client->turned_away)
        decline(self, SOCKS_FAILED);
    else if (request->code != SOCKS_CONNECT)
        refuse_malformed(self, COUNT_MALFORMED, SOCKS_BAD_COMMAND,
                         "of the SOCKS5 commands only CONNECT is served, not BIND or UDP");
    else if (!read_destination(request, &destination, &err))
        refuse_malformed(self, COUNT_MALFORMED, SOCKS_NOT_ALLOWED, err.message);
    else
        opening_start(client, &destination, &by_socks, false);
}

static const struct {
    enum socks_result (*read)(struct slice input, struct socks_message *message);
    void (*take)(struct socks_guest *self, const struct socks_message *message);
} steps[] = {
    [STEP_OFFER] = {socks_read_offer, take_offer},
    [STEP_LOGIN] = {socks_read_login, take_login},
    [STEP_REQUEST] = {socks_read_addressed, take_request},
};

static void advance(struct phase *phase)
{
    struct socks_guest *self = (struct socks_guest *)phase;
    struct channel *channel = phase->client->channel;
    struct socks_message message;
    enum socks_result result = SOCKS_DONE;
    while (phase->client &&
           (result = steps[self->step].read(buf_slice(&channel->in), &message)) == SOCKS_DONE) {
        steps[self->step].take(self, &message);
        buf_consume(&channel->in, message.length);
    }
    if (result == SOCKS_BAD)
        refuse_malformed(self, COUNT_MALFORMED, message.code, message.fault);
    else if (result == SOCKS_MORE && channel->ended)
        refuse_malformed(self, COUNT_MALFORMED, SOCKS_FAILED,
                         "the SOCKS5 handshake was left unfinished");
}

static void expire(struct phase *phase)
{
    refuse_malformed((struct socks_guest *)phase, COUNT_TIMEOUT_HEAD, SOCKS_FAILED,
                     "the SOCKS5 handshake did not finish within timeouts.head");
}

void socks_guest_start(struct client *client)
{
    static const struct phase_events events = {advance, expire};
    if (client_enter(client, &events, sizeof(struct socks_guest)))
        deadline_set(&client->deadline, client->ingress->settings->timeouts_head);
}
