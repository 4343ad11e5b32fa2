#include "proxyd/ingress/greeting.h"

#include <stdio.h>

#include "proxyd/http/h1_head.h"
#include "proxyd/ingress/recorder.h"

static enum greeting refuse(struct client *client, enum counter counter, const char *cause)
{
    loop_count(client->ingress->loop, counter);
    record_denial(client, DENY_MALFORMED, cause);
    client_reset(client);
    return GREETING_REFUSED;
}

static enum greeting note_server_name(struct client *client, const struct hello *hello)
{
    struct slice name = {hello->server_name, hello->server_name_length};
    struct host host;
    struct error err;
    if (name.len == 0)
        return GREETING_TLS;
    if (!host_parse(name, &host, &err)) {
        error_prefix(&err, "the TLS server name is malformed");
        return refuse(client, COUNT_MALFORMED, err.message);
    }
    if (host_equal(&host, &client->destination.host)) {
        client->destination.host.docker_alias = host.docker_alias;
        return GREETING_TLS;
    }
    client->server_name = strdup(host_as_asked(&host));
    if (client->server_name)
        return GREETING_TLS;
    client_reset(client);
    return GREETING_REFUSED;
}

enum greeting greeting_read(struct client *client, struct hello_reader *reader, bool seek_http)
{
    const struct channel *channel = client->channel;
    struct slice input = buf_slice(&channel->in);
    struct hello hello;
    switch (
        hello_read(reader, input, client->ingress->settings->limits_client_hello_bytes, &hello)) {
    case HELLO_DONE:
        return note_server_name(client, &hello);
    case HELLO_MALFORMED:
        return refuse(client, COUNT_MALFORMED, "the TLS ClientHello is malformed");
    case HELLO_TOO_LARGE:
        return refuse(client, COUNT_LIMIT_CLIENT_HELLO,
                      "the TLS ClientHello is larger than limits.client_hello_bytes");
    case HELLO_MORE:
        if (channel->ended && input.len > 1)
            return refuse(client, COUNT_MALFORMED, "the TLS ClientHello was left unfinished");
        return channel->ended ? GREETING_OTHER : GREETING_UNFINISHED;
    case HELLO_OTHER:
        break;
    }
    enum h1_result http = seek_http ? h1_sniff_request(input) : H1_BAD;
    if (http == H1_MORE && !channel->ended)
        return GREETING_UNFINISHED;
    return http == H1_DONE ? GREETING_HTTP : GREETING_OTHER;
}

void greeting_record_mismatch(struct client *client, struct verdict verdict)
{
    char detail[2 * DESTINATION_TEXT_SIZE + 128];
    (void)snprintf(detail, sizeof detail,
                   "the TLS server name is %s, but the connection is to %s; connect to that name",
                   client->server_name, client->destination.host.text);
    verdict = (struct verdict){.kind = DENY_MISMATCH, .rule = verdict.rule, .detail = detail};
    const struct ruling ruling = ruling_on(client, &client->destination, verdict);
    record_ruling(client, &ruling, NULL);
}

void greeting_expire(struct client *client)
{
    refuse(client, COUNT_TIMEOUT_HEAD, "the handshake did not finish within timeouts.head");
}
