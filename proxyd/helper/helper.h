/* The daemon's end of the helper process, which does what the daemon itself must not be able to:
 * run programs and reach outside the home. Any thread may ask. Only helper_stop and
 * helper_await_chore block. */
#pragma once

#include "common/error.h"
#include "proxyd/helper/protocol.h"

#define HELPER_MOST_REQUESTS 64

struct helper;

/* Forks, so it must come before any thread, lock, key or secret. */
MUST_CHECK struct helper *helper_start(const struct helper_terms *terms, struct error *err);

/* Waits briefly for it to end what it was running. Every request has been finished. Takes NULL. */
void helper_stop(struct helper *helper);

bool helper_is_running(const struct helper *helper);

/* Returns a socket that becomes readable with the reply, to be given to helper_finish. Otherwise it
 * is -1, and errno is EAGAIN if too many requests are under way or EPIPE if the helper has gone. */
MUST_CHECK int helper_ask(struct helper *helper, struct slice packet);

/* Fills `reply`, which the caller wipes. Without a whole one, its ending is HELPER_LOST. */
void helper_read_reply(int fd, struct helper_reply *reply);

/* Closes the socket, which stops the work if it is still going on. */
void helper_finish(struct helper *helper, int fd);

/* Returns an errno, which is ESRCH if the helper has gone. `given` may be -1, and stays open.
 * `result` is for a chore that answers with a descriptor, and NULL for the others. */
MUST_CHECK int helper_await_chore(struct helper *helper, enum helper_request_kind kind,
                                  struct slice body, int given, int *result);
