/* What the parts of the load generator share. */
#pragma once

#include <ev.h>
#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>
#include <stdbool.h>

enum {
    HEAD_BYTES = 4096,
    READ_BYTES = 256 * 1024
};

struct plan {
    long proxy_port, port, connections;
    long milliseconds; /* 0: one more request on each connection */
    long streams;      /* at once on a connection; 0 for HTTP/1.1 */
    const char *proxy_address, *host, *path, *expect_file;
    const char *source;  /* the first connection's address; each other has the next */
    const char *ca_file; /* NULL for cleartext */
    bool connect;        /* CONNECT comes first */
    bool absolute;       /* targets are whole URLs */
    bool reconnect;      /* a new connection for each request */
};

struct run {
    struct plan plan;
    SSL_CTX *tls; /* NULL for cleartext */
    char *authority, *connect_request, *target, *request;
    char *negotiated; /* describes the first handshake */
    const char *expected;
    size_t expected_length;
    ev_tstamp deadline; /* no request starts after it */
    ev_timer stall;
    unsigned long requests, connections;
    double *latencies; /* in seconds, of this step's requests */
    size_t latency_count, latency_room;
};

/* One request and its response. */
struct exchange {
    ev_tstamp start;
    size_t body_length;
};

enum stage {
    AWAITING_TUNNEL,
    HANDSHAKING,
    AWAITING_HEAD,
    READING_BODY,
    MULTIPLEXING
};

struct client {
    struct run *run;
    unsigned number;
    int fd; /* -1 when closed */
    SSL *tls;
    ev_io readable;
    enum stage stage;

    struct exchange exchange; /* HTTP/1.1 */
    char head[HEAD_BYTES];
    size_t head_length;

    nghttp2_session *session; /* HTTP/2 */
    long open_streams;
};

/* tally.c */
void tally_body(const struct run *run, struct exchange *exchange, const void *data, size_t length);
/* Returns whether there is time for another request. */
bool tally_response(struct run *run, const struct exchange *exchange);
void tally_print(struct run *run, double seconds);

/* client.c */
_Noreturn void fail_tls(const char *what);
void client_init(struct client *client, struct run *run, unsigned number);
/* Makes requests until the deadline, and at least one. */
void client_begin(struct client *client);
void client_send(struct client *client, const void *data, size_t length);
/* Returns 0 if nothing has come yet. */
size_t client_receive(struct client *client, char *into, size_t room);
void client_close(struct client *client);

/* http2.c */
void http2_begin(struct client *client);
void http2_read(struct client *client);
