/* One exchange with the kernel, on a netlink socket of its own. Failure sets errno. */
#pragma once

#include <libmnl/libmnl.h>
#include <sys/uio.h>

#include "common/base.h"

/* Sends the parts as one datagram and hands `each` (may be NULL) every message of the answer, up to
 * the acknowledgement or the end of the dump. The request must ask for one of those, once. */
MUST_CHECK bool netlink_exchange(int bus, struct iovec *parts, size_t count, mnl_cb_t each,
                                 void *context);

/* After a dump has failed that many times: whether to start afresh, since what it lists changed
 * while it ran. */
bool netlink_should_repeat(int attempts);
