/* One request and its reply on the daemon's control socket. */
#pragma once

#include "common/descriptors.h"
#include "common/home.h"
#include "common/json.h"

#define REMOTE_PATIENCE (2 * HOME_PATIENCE)

enum remote_outcome {
    REMOTE_ANSWERED,
    REMOTE_FAILED, /* the daemon refused, or its reply made no sense */
    REMOTE_UNREAD, /* it hung up without reading the request, which is safe to send again */
    REMOTE_LOST,   /* it hung up later, and may have acted */
};

/* Sets `*answer` with REMOTE_ANSWERED and `err` otherwise, after which `fd` is of no more use. */
MUST_CHECK enum remote_outcome remote_call(int fd, const char *operation, const json_t *request,
                                           json_t **answer, struct error *err);

/* The same, with descriptors that go along with the request. */
MUST_CHECK enum remote_outcome remote_call_passing(int fd, const char *operation,
                                                   const json_t *request,
                                                   const struct descriptors *passed,
                                                   json_t **answer, struct error *err);

/* One call on a connection of its own, which never opens the home: ERROR_NOT_FOUND if no daemon
 * runs. It gives up after a silence of `patience`, which is whole seconds. */
MUST_CHECK json_t *remote_ask(const char *home, int64_t patience, const char *operation,
                              const json_t *request, struct error *err);
