/* What passes between the daemon and its helper process. A request is one packet, and brings a
 * socket for the one packet of its reply. Closing that socket calls the request off. */
#pragma once

#include <limits.h>

#include "common/slice.h"

#define HELPER_REQUEST_LIMIT (96 * KIB)
#define HELPER_OUTPUT_LIMIT (32 * KIB)

/* The first packet, sent before the daemon has read any peer's bytes. Nothing changes it later. */
struct helper_terms {
    bool runs_programs;
    char config_file[PATH_MAX]; /* absolute: the one file that it may write */
};

enum helper_request_kind {
    HELPER_RUN, /* the body is a program and its arguments, each with a terminator */
    /* The rest are chores, whose reply has an errno or 0 as its `number`. */
    HELPER_OPEN,           /* the body is a path, and the reply brings a descriptor */
    HELPER_REPLACE_CONFIG, /* the body is a mode, and a second descriptor has the text */
    HELPER_BIND,           /* the body is an endpoint, and a second descriptor is the socket */
    HELPER_SWEEP,          /* the body is an endpoint */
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
    HELPER_FORBIDDEN,   /* by its terms */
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
