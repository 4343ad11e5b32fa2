/* One connection: dialling, CONNECT, TLS and HTTP/1.1. */
#include "bench/load/load.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Noreturn void fail_tls(const char *what)
{
    ERR_print_errors_fp(stderr);
    errx(1, "%s failed", what);
}

/* Requests are small and few, so the socket always has room. */
void client_send(struct client *client, const void *data, size_t length)
{
    ssize_t sent = client->tls ? SSL_write(client->tls, data, (int)length)
                               : send(client->fd, data, length, MSG_NOSIGNAL);
    if (sent != (ssize_t)length)
        err(1, "sending a request");
}

static void transmit(struct client *client, const char *text, enum stage next)
{
    client_send(client, text, strlen(text));
    client->stage = next;
    client->head_length = 0;
}

size_t client_receive(struct client *client, char *into, size_t room)
{
    if (client->tls) {
        int count = SSL_read(client->tls, into, (int)room);
        if (count <= 0 && SSL_get_error(client->tls, count) != SSL_ERROR_WANT_READ)
            fail_tls("reading a response");
        return count > 0 ? (size_t)count : 0;
    }
    ssize_t count = recv(client->fd, into, room, MSG_DONTWAIT);
    if (count == 0)
        errx(1, "the proxy closed the connection");
    if (count < 0 && errno != EAGAIN)
        err(1, "reading a response");
    return count > 0 ? (size_t)count : 0;
}

static struct sockaddr_in endpoint(const char *address, unsigned offset, long port)
{
    struct sockaddr_in result = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    if (inet_pton(AF_INET, address, &result.sin_addr) != 1)
        errx(2, "\"%s\" is not an IPv4 address", address);
    result.sin_addr.s_addr = htonl(ntohl(result.sin_addr.s_addr) + offset);
    return result;
}

static void open_connection(struct client *client)
{
    const struct plan *plan = &client->run->plan;
    struct sockaddr_in proxy = endpoint(plan->proxy_address, 0, plan->proxy_port);
    struct sockaddr_in source = endpoint(plan->source, client->number, 0);
    int on = 1;
    client->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (client->fd < 0 || setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        setsockopt(client->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) != 0 ||
        bind(client->fd, (struct sockaddr *)&source, sizeof source) != 0 ||
        connect(client->fd, (struct sockaddr *)&proxy, sizeof proxy) != 0)
        err(1, "connecting to the proxy");
    ev_io_set(&client->readable, client->fd, EV_READ);
    client->run->connections++;
}

void client_close(struct client *client)
{
    nghttp2_session_del(client->session);
    client->session = NULL;
    if (client->tls)
        (void)SSL_shutdown(client->tls);
    SSL_free(client->tls);
    client->tls = NULL;
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
}

static void send_request(struct client *client)
{
    if (client->run->plan.streams)
        http2_begin(client);
    else
        transmit(client, client->run->request, AWAITING_HEAD);
}

static void note_handshake(struct run *run, SSL *tls)
{
    const EVP_PKEY *key = X509_get0_pubkey(SSL_get0_peer_certificate(tls));
    if (asprintf(&run->negotiated, "%s %s %s, key %s-%d", SSL_get_version(tls),
                 SSL_get_cipher_name(tls), OBJ_nid2sn((int)SSL_get_negotiated_group(tls)),
                 EVP_PKEY_get0_type_name(key), EVP_PKEY_get_bits(key)) < 0)
        errx(1, "out of memory");
}

static void continue_handshake(struct client *client)
{
    int result = SSL_connect(client->tls);
    if (result != 1) {
        if (SSL_get_error(client->tls, result) != SSL_ERROR_WANT_READ)
            fail_tls("the handshake");
        return;
    }
    if (!client->run->negotiated)
        note_handshake(client->run, client->tls);
    send_request(client);
}

static void start_handshake(struct client *client)
{
    const char *host = client->run->plan.host;
    client->tls = SSL_new(client->run->tls);
    if (!client->tls || fcntl(client->fd, F_SETFL, O_NONBLOCK) != 0 ||
        !SSL_set_fd(client->tls, client->fd) || !SSL_set_tlsext_host_name(client->tls, host) ||
        !SSL_set1_host(client->tls, host))
        fail_tls("starting TLS");
    client->stage = HANDSHAKING;
    continue_handshake(client);
}

static void use_connection(struct client *client)
{
    if (client->run->tls && !client->tls)
        start_handshake(client);
    else
        send_request(client);
}

void client_begin(struct client *client)
{
    bool fresh = client->fd < 0;
    client->exchange = (struct exchange){.start = ev_time()};
    if (fresh)
        open_connection(client);
    if (fresh && client->run->plan.connect)
        transmit(client, client->run->connect_request, AWAITING_TUNNEL);
    else
        use_connection(client);
    ev_io_start(EV_DEFAULT, &client->readable);
}

static void check_body(struct client *client, const char *data, size_t length)
{
    struct run *run = client->run;
    tally_body(run, &client->exchange, data, length);
    if (client->exchange.body_length < run->expected_length)
        return;
    bool more = tally_response(run, &client->exchange);
    if (!more || run->plan.reconnect)
        ev_io_stop(EV_DEFAULT, &client->readable);
    if (run->plan.reconnect)
        client_close(client);
    if (more)
        client_begin(client);
}

static void read_body(struct client *client)
{
    static char data[READ_BYTES];
    check_body(client, data, client_receive(client, data, sizeof data));
}

static void read_head(struct client *client)
{
    static const char OK[] = "HTTP/1.1 200 ";
    char *head = client->head;
    if (client->head_length == HEAD_BYTES)
        errx(1, "a response head is over %d bytes", HEAD_BYTES);
    client->head_length +=
        client_receive(client, head + client->head_length, HEAD_BYTES - client->head_length);
    const char *end = memmem(head, client->head_length, "\r\n\r\n", 4);
    if (!end)
        return;
    if (strncmp(head, OK, strlen(OK)) != 0)
        errx(1, "expected 200, but got:\n%.*s", (int)client->head_length, head);

    if (client->stage == AWAITING_HEAD) {
        const char *body = end + 4;
        client->stage = READING_BODY;
        check_body(client, body, client->head_length - (size_t)(body - head));
    } else {
        use_connection(client);
    }
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    static void (*const STEPS[])(struct client *) = {
        [AWAITING_TUNNEL] = read_head, [HANDSHAKING] = continue_handshake,
        [AWAITING_HEAD] = read_head,   [READING_BODY] = read_body,
        [MULTIPLEXING] = http2_read,
    };
    (void)loop, (void)events;
    struct client *client = watcher->data;
    do
        STEPS[client->stage](client);
    while (client->tls && SSL_pending(client->tls) > 0);
}

void client_init(struct client *client, struct run *run, unsigned number)
{
    *client = (struct client){.run = run, .number = number, .fd = -1, .readable.data = client};
    ev_init(&client->readable, on_readable);
}
