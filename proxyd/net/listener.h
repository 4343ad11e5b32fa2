/* Listening sockets. */
#pragma once

#include "common/address.h"

/* A non-blocking socket that listens at `endpoint`, or -1. With `type` SOCK_DGRAM it tells where
 * each packet was sent. `retiring` is a socket of ours on the same port that is about to close, or
 * -1. */
MUST_CHECK int listener_bind(const struct endpoint *endpoint, int type, int retiring,
                             struct error *err);

/* Sets the options that listener_bind does, on a socket that is bound and listening. */
void listener_tune(int fd, int type, bool ipv6);

/* Whether this errno from accept concerns one connection at most, so that the next may be taken. */
bool listener_is_sound_after(int error);

/* Our own end of a listener, or of a connection that it accepted. */
MUST_CHECK bool listener_local_endpoint(int fd, struct endpoint *local);

/* Where an accepted connection was going before a firewall redirected it. False if none did. */
MUST_CHECK bool listener_original_destination(int fd, struct endpoint *destination);

/* Closes it, and removes a Unix socket's file. */
void listener_unbind(const struct endpoint *endpoint, int fd);
