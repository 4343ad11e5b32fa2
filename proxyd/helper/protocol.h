/* What passes between the daemon and its helper process. A request is one packet, and brings a
 * socket for the one packet of its reply. Closing that socket calls the request off. */
#pragma once

#include "common/slice.h"

#define HELPER_REQUEST_LIMIT (96 * KIB)
#define HELPER_OUTPUT_LIMIT (32 * KIB)

enum helper_request_kind {
    HELPER_RUN, /* the body is a program and its arguments, each with a terminator */
    HELPER_REQUEST_KINDS,
};

/* The body follows it. */
struct helper_request {
    enum helper_request_kind kind;
    uint32_t withheld_proxies; /* a bit for each of proxy_variables that the program must not see */
    int64_t time_limit;
};

enum helper_ending {
    HELPER_EXITED,      /* `number` is the status */
    HELPER_SIGNALLED,   /* `number` is the signal */
    HELPER_NO_FOLDER,   /* `number` is errno */
    HELPER_NOT_STARTED, /* `number` is errno */
    HELPER_TIMED_OUT,
    HELPER_OVERFLOWED,
    HELPER_LOST, /* no reply came */
};

/* It is sent only as far as the output goes. */
struct helper_reply {
    enum helper_ending ending;
    int number;
    size_t length;
    char output[HELPER_OUTPUT_LIMIT];
};
