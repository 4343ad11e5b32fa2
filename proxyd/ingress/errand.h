/* A request to a token endpoint that the proxy sends for a sandbox, and its whole reply. It is an
 * ordinary exchange of a client with no socket, so policy, routes and records all apply to it, and
 * it outlives the guest. Its reply is not scrubbed: the texts to hide are noted in it instead. */
#pragma once

#include "credstore/credential.h"
#include "credstore/oauth_reply.h"
#include "credstore/oauth_request.h"
#include "proxyd/http/stream.h"
#include "proxyd/ingress/client.h"

/* The owner fills the first four, and zeroes the rest. */
struct errand {
    struct client *client;
    const struct credential *credential;
    struct arena *arena;
    struct task *task; /* deferred once it is `over` */

    bool renews; /* its body has the real refresh token */
    struct stream stream;
    struct oauth_reply reply;
    bool over, answered;
    struct trouble trouble; /* if it is over and not answered */
};

void errand_start(struct errand *errand, const struct oauth_request *request, struct slice body);

/* Takes the place of `inject` for the errand's exchange. */
MUST_CHECK enum inject_status errand_inject(struct errand *errand, const struct keyring *keyring,
                                            struct inject_request request,
                                            struct inject_outcome *outcome);

/* Makes a head that of a whole body of that length. False when memory has run out. */
MUST_CHECK bool errand_set_length(struct http_head *head, struct arena *arena, size_t length);
