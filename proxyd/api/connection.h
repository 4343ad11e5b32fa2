/* One client of the control socket: its requests in turn, on a thread that may block. */
#pragma once

#include "proxyd/leases.h"

/* What routes act on. It outlives every connection. */
struct api_services {
    struct control *control;
    struct leases *leases;
    struct handover *handover;
    struct feed *feed;
    int stop; /* an eventfd that turns readable, and stays so, when the threads must end */
};

struct api_connection {
    const struct api_services *services;
    int fd; /* it does not block */
    uid_t uid;
    struct buf input;
    struct descriptors passed; /* with the request that is being read */
    bool keep_alive;           /* as that request asks */
    bool head_only;            /* its method is HEAD */
};

/* Answers requests until the connection ends or a route takes it, and then closes `fd`. */
void api_serve(struct api_connection *connection);

/* Waits for poll's `events`. False if the time runs out, or if the API is stopping. */
bool api_wait(const struct api_services *services, int fd, short events, int timeout_ms);

/* These are false if the client has gone or has stalled. */
bool api_send(const struct api_connection *connection, struct slice bytes);
/* Sends a 200, and takes over `answer`. */
bool api_answer(const struct api_connection *connection, json_t *answer);

/* Sends an error after which the connection must close. Always false. */
bool api_refuse(struct api_connection *connection, unsigned status, const char *message);
