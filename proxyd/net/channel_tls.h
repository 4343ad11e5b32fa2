/* The TLS half of a channel, for channel.c alone. OpenSSL writes into the channel's output buffer,
 * which always has room, so no TLS call ever waits to write. */
#pragma once

#include "proxyd/net/channel.h"

struct channel_tls {
    SSL *ssl;
    SSL *carrier;        /* the TLS to a parent proxy that `ssl` runs inside, or NULL */
    struct buf early;    /* wire bytes that OpenSSL has yet to ask for */
    struct buf staged;   /* small writes, gathered into one record */
    size_t may_receive;  /* how much more to take from the socket this turn */
    bool owes_ticket;    /* to a guest, in TLS 1.3 */
    unsigned long fault; /* OpenSSL's code */
};

/* Goes on with the handshake, then decrypts what the socket has, up to a turn's share. */
void channel_tls_read(struct channel *channel, bool readable);

void channel_tls_write(struct channel *channel, struct slice bytes);

/* Encrypts what is staged. */
void channel_tls_flush(struct channel *channel);

void channel_tls_notify_close(struct channel *channel);
void channel_tls_free(struct channel *channel);
