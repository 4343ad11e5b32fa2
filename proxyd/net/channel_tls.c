#include "proxyd/net/channel_tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#define RECORD_SIZE (16 * KIB)
#define RECORD_HEADER_SIZE 5
#define TURN_SIZE (112 * KIB) /* with the record that is begun, it fills a block of 128 KiB */

static BIO_METHOD *wire_method, *carrier_method;

static int wire_write(BIO *bio, const char *bytes, int length)
{
    struct channel *channel = BIO_get_data(bio);
    buf_append(&channel->out, (struct slice){bytes, (size_t)length});
    loop_defer(channel->loop, &channel->task);
    return length;
}

/* OpenSSL asks for a record's header, then for its body. Its own read-ahead would move all that
 * is left after each record. So a large body is received in place, with only the next header
 * beside it, and one call fetches many small records. */
static ssize_t receive(struct channel *channel, char *room, size_t size)
{
    struct channel_tls *tls = channel->tls;
    size_t ahead = size >= RECORD_SIZE / 2 ? RECORD_HEADER_SIZE : RECORD_SIZE;
    struct iovec parts[] = {{room, size}, {buf_reserve(&tls->early, ahead), ahead}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = parts[1].iov_base ? 2 : 1};
    ssize_t got = recvmsg(channel_fd(channel), &message, 0);
    /* After a short read the loop will say when there is more, so no call is wasted. */
    bool is_short = got != (ssize_t)(size + ahead);
    tls->may_receive -= is_short ? tls->may_receive : min_size(size + ahead, tls->may_receive);
    if (got <= (ssize_t)size)
        return got;
    buf_commit(&tls->early, (size_t)got - size);
    return (ssize_t)size;
}

static int wire_read(BIO *bio, char *room, int size)
{
    struct channel *channel = BIO_get_data(bio);
    struct channel_tls *tls = channel->tls;
    struct slice early = slice_head(buf_slice(&tls->early), (size_t)size);
    BIO_clear_retry_flags(bio);
    if (early.len) {
        memcpy(room, early.ptr, early.len);
        buf_consume(&tls->early, early.len);
        return (int)early.len;
    }
    if (tls->may_receive) {
        ssize_t got = receive(channel, room, (size_t)size);
        if (got > 0)
            return (int)got;
        if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
            channel->ragged = true;
            channel_end_input(channel, got == 0 ? 0 : errno);
        }
    }
    /* Told of the end, OpenSSL would fail the connection, and a half-closed one is still of use. */
    BIO_set_retry_read(bio);
    return -1;
}

static long wire_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Every failure empties the thread's error queue here, which the next TLS call relies on. */
static void note_result(struct channel *channel, const SSL *ssl, int result)
{
    int kind = SSL_get_error(ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return;
    if (kind != SSL_ERROR_ZERO_RETURN)
        channel->tls->fault = ERR_peek_error();
    ERR_clear_error();
    channel_end_input(channel, kind == SSL_ERROR_ZERO_RETURN ? 0 : EPROTO);
}

static int carrier_write(BIO *bio, const char *bytes, int length)
{
    const struct channel *channel = BIO_get_data(bio);
    return SSL_write(channel->tls->carrier, bytes, length);
}

static int carrier_read(BIO *bio, char *room, int size)
{
    struct channel *channel = BIO_get_data(bio);
    int got = SSL_read(channel->tls->carrier, room, size);
    BIO_clear_retry_flags(bio);
    if (got > 0)
        return got;
    note_result(channel, channel->tls->carrier, got);
    channel->ragged |= channel->ended; /* the parent's close_notify is not the origin's */
    BIO_set_retry_read(bio);
    return -1;
}

static BIO_METHOD *make_method(int (*write)(BIO *, const char *, int),
                               int (*read)(BIO *, char *, int))
{
    BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "channel");
    if (method) {
        BIO_meth_set_write(method, write);
        BIO_meth_set_read(method, read);
        BIO_meth_set_ctrl(method, wire_control);
    }
    return method;
}

static void make_methods(void)
{
    wire_method = make_method(wire_write, wire_read);
    carrier_method = make_method(carrier_write, carrier_read);
}

bool channel_start_tls(struct channel *channel, SSL *ssl)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_methods);
    const BIO_METHOD *method = channel->tls ? carrier_method : wire_method;
    BIO *wire = ssl && method ? BIO_new(method) : NULL;
    struct channel_tls *tls = channel->tls || !wire ? channel->tls : calloc(1, sizeof *tls);
    if (!wire || !tls) {
        SSL_free(ssl);
        BIO_free(wire);
        ERR_clear_error();
        return false;
    }
    BIO_set_data(wire, channel);
    BIO_set_init(wire, 1);
    SSL_set_bio(ssl, wire, wire);
    if (channel->tls) {
        INVARIANT(!tls->carrier && buf_len(&channel->in) == 0);
        channel_tls_flush(channel);
        tls->carrier = tls->ssl;
    } else {
        tls->early = channel->in;
        channel->in = (struct buf){0};
    }
    tls->ssl = ssl;
    channel->tls = tls;
    channel->establishing = true;
    channel_pause(channel, false);
    channel_tls_read(channel, false);
    channel_poke(channel);
    return true;
}

static void decrypt(struct channel *channel)
{
    struct channel_tls *tls = channel->tls;
    while (tls->may_receive || buf_len(&tls->early) || SSL_has_pending(tls->ssl) ||
           (tls->carrier && SSL_has_pending(tls->carrier))) {
        char *room =
            buf_reserve(&channel->in, buf_len(&channel->in) ? RECORD_SIZE : 8 * RECORD_SIZE);
        if (!room) {
            channel_end_input(channel, ENOMEM);
            return;
        }
        int got = SSL_read(tls->ssl, room, RECORD_SIZE);
        if (got <= 0) {
            note_result(channel, tls->ssl, got);
            return;
        }
        buf_commit(&channel->in, (size_t)got);
    }
}

/* The ticket goes out with the first reply, and spares a packet. A guest that has sent nothing
 * gets it at once, since Nagle's algorithm may hold its request until it hears from us. */
static void send_ticket(struct channel *channel)
{
    struct channel_tls *tls = channel->tls;
    if (!tls->owes_ticket)
        return;
    tls->owes_ticket = false;
    if (!tls->fault && SSL_new_session_ticket(tls->ssl) && SSL_do_handshake(tls->ssl) != 1)
        ERR_clear_error();
}

void channel_tls_read(struct channel *channel, bool readable)
{
    struct channel_tls *tls = channel->tls;
    tls->may_receive = readable ? TURN_SIZE : 0;
    if (channel->establishing) {
        int result = SSL_do_handshake(tls->ssl);
        channel->establishing = result != 1;
        tls->owes_ticket = result == 1 && SSL_is_server(tls->ssl);
        if (result != 1)
            note_result(channel, tls->ssl, result);
    }
    if (!channel->establishing)
        decrypt(channel);
    if (buf_len(&channel->in) == 0)
        send_ticket(channel);
    if (buf_len(&tls->early) == 0)
        buf_free(&tls->early);
}

/* Room for all the records at once saves growing the buffer step by step. */
static bool reserve_records(struct channel *channel, size_t length)
{
    return buf_reserve(&channel->out, length + length / 256 + 64) != NULL;
}

static void encrypt(struct channel *channel, struct slice bytes)
{
    if (bytes.len == 0 || channel->write_failed)
        return;
    send_ticket(channel);
    if (!reserve_records(channel, bytes.len))
        return;
    if (SSL_write(channel->tls->ssl, bytes.ptr, (int)bytes.len) <= 0) {
        ERR_clear_error();
        /* The peer knows nothing of this, so waiting for it to answer or close would be in vain. */
        channel_fail_output(channel, ENOMEM);
        channel_poke(channel);
    }
}

void channel_tls_flush(struct channel *channel)
{
    struct buf *staged = &channel->tls->staged;
    if (channel->establishing)
        return;
    channel->out.failed |= staged->failed;
    encrypt(channel, buf_slice(staged));
    buf_free(staged);
}

void channel_tls_write(struct channel *channel, struct slice bytes)
{
    struct buf *staged = &channel->tls->staged;
    if (bytes.len < RECORD_SIZE || channel->establishing) {
        buf_append(staged, bytes);
        return;
    }
    /* Bulk is encrypted from where it lies. Filling the record that has been begun costs a copy,
     * which pays only where that record would be one in two. */
    size_t filling = (RECORD_SIZE - buf_len(staged) % RECORD_SIZE) % RECORD_SIZE;
    if (bytes.len >= 2 * RECORD_SIZE)
        filling = 0;
    if (!reserve_records(channel, buf_len(staged) + bytes.len))
        return;
    buf_append(staged, slice_head(bytes, filling));
    channel_tls_flush(channel);
    encrypt(channel, slice_skip(bytes, filling));
}

void channel_tls_notify_close(struct channel *channel)
{
    channel_tls_flush(channel);
    if (!channel->establishing && !channel->tls->fault && SSL_shutdown(channel->tls->ssl) < 0)
        ERR_clear_error();
    if (channel->tls->carrier && !channel->tls->fault && SSL_shutdown(channel->tls->carrier) < 0)
        ERR_clear_error();
}

void channel_tls_free(struct channel *channel)
{
    struct channel_tls *tls = channel->tls;
    /* OpenSSL forgets the session of a connection that it thinks was cut. */
    if (!tls->fault)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
    SSL_free(tls->ssl);
    SSL_free(tls->carrier);
    buf_free(&tls->early);
    buf_free(&tls->staged);
    free(tls);
    channel->tls = NULL;
}

SSL *channel_ssl(const struct channel *channel)
{
    return channel->tls ? channel->tls->ssl : NULL;
}

const char *channel_cause(const struct channel *channel)
{
    const char *reason = channel->tls ? ERR_reason_error_string(channel->tls->fault) : NULL;
    if (channel->error == EPROTO && reason)
        return reason;
    return channel->error ? strerror(channel->error) : "the connection was closed";
}

bool channel_had_no_protocol(const struct channel *channel)
{
    return channel->tls &&
           ERR_GET_REASON(channel->tls->fault) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL;
}
