/* A listener, as those who come by it are judged. */
#pragma once

#include "proxyd/control/sandbox.h"

enum listen_kind {
    LISTEN_PROXY,
    LISTEN_TRANSPARENT,
    LISTEN_DNS_UDP,
    LISTEN_DNS_TCP,
    LISTEN_METRICS, /* no worker serves it, and it is for no guest */
};

struct gate {
    enum listen_kind kind;
    char owner[SANDBOX_NAME_SIZE]; /* the sandbox whose own it is, or empty */
    bool vouched;                  /* only the owner can reach it, so nothing more is asked */
};
