/* A socket with its buffers, and TLS if that has been started on it.
 *
 * The owner has one callback, made whenever something has changed: input has come or ended, output
 * has drained, a connection or a handshake has finished or failed. It then looks at the state. The
 * callback is never made from inside a call on the channel. Output is sent at the end of the turn,
 * with one system call. A channel that is idle holds no buffer. */
#pragma once

#include <openssl/types.h>

#include "common/address.h"
#include "common/buf.h"
#include "proxyd/net/loop.h"

struct channel {
    struct task task;
    struct loop *loop;
    void (*notify)(void *owner);
    void *owner;

    struct buf in;       /* the owner consumes it */
    int error;           /* an errno, once input has ended by failing; EPROTO for TLS */
    bool ended;          /* no more input will come than `in` holds */
    bool ragged;         /* it ended with no TLS close_notify */
    bool write_failed;   /* output is being dropped; there may still be input to read */
    bool establishing;   /* connecting, or in a handshake */
    bool shut;           /* all output and then our FIN have been sent */
    bool lent, readable; /* while lent, the owner reads the socket itself when it is readable */

    /* Set if the peer is a parent proxy that takes requests in absolute form: the value of their
     * Proxy-Authorization, or "". The channel wipes and frees it. */
    char *parent_login;

    /* The rest is the channel's own. */
    bool paused, shutting, awaits_drain, owes_notice, closed;
    int reset_error;
    ev_io reader, writer;
    struct buf out; /* as it goes on the wire */
    struct channel_tls *tls;
};

/* Takes over a non-blocking socket. NULL, with the socket closed, when memory has run out. */
MUST_CHECK struct channel *channel_open(struct loop *loop, int fd);

/* Starts connecting. NULL with errno set if that fails at once. The handshake's last ACK waits to
 * share a packet with our first bytes; an owner that may have none calls channel_acknowledge. */
MUST_CHECK struct channel *channel_connect(struct loop *loop, const struct endpoint *endpoint);

/* Sends now the ACK that is waiting for our next bytes. */
void channel_acknowledge(struct channel *channel);

static inline void channel_own(struct channel *channel, void (*notify)(void *), void *owner)
{
    channel->notify = notify;
    channel->owner = owner;
}

static inline int channel_fd(const struct channel *channel)
{
    return channel->reader.fd;
}

/* Asks for a callback at the end of the turn. */
void channel_poke(struct channel *channel);

/* Stops or resumes reading. Input is bounded only by its owner doing this. */
void channel_pause(struct channel *channel, bool paused);

/* Queues bytes. For small pieces the owner may append to channel_output instead. */
void channel_write(struct channel *channel, struct slice bytes);
struct buf *channel_output(struct channel *channel);

/* Whether so much is queued that the owner should hold back. If so, a callback follows. */
bool channel_is_congested(struct channel *channel);

/* Whether all that was queued has been sent. If not, a callback follows. */
bool channel_is_flushed(struct channel *channel);

/* The bytes of memory that its buffers hold. */
size_t channel_weight(const struct channel *channel);

/* For an owner that uses the socket itself: asks for a callback when it has room, and reports what
 * a read or a write found. */
void channel_await_room(struct channel *channel);
void channel_end_input(struct channel *channel, int error);
void channel_fail_output(struct channel *channel, int error);

/* Sends FIN after the queued output. Over TLS a `clean` end has a close_notify before it. */
void channel_shut(struct channel *channel, bool clean);

/* Closes now, dropping queued output, and frees at the end of the turn. Both accept NULL. */
void channel_close(struct channel *channel);
void channel_reset(struct channel *channel); /* the peer sees a failure, not an end */

/* Takes over `ssl` and starts its handshake, which reads what `in` holds first. False when memory
 * has run out. Once, with `in` empty, it may be started inside TLS that is established. */
MUST_CHECK bool channel_start_tls(struct channel *channel, SSL *ssl);

/* NULL without TLS. */
SSL *channel_ssl(const struct channel *channel);

/* Why input ended, in words. */
const char *channel_cause(const struct channel *channel);

/* Whether it was because the server speaks none of the protocols that ALPN offered. */
bool channel_had_no_protocol(const struct channel *channel);
