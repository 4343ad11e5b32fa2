/* A generation made ready for the workers: its listeners bound and its TLS contexts built. */
#pragma once

#include <ev.h>
#include <openssl/types.h>

#include "common/table.h"
#include "proxyd/control/generation.h"
#include "proxyd/ingress/gate.h"
#include "proxyd/ingress/quota.h"
#include "proxyd/net/loop.h"

/* Deployments share the listeners that they have in common. */
struct listener {
    struct endpoint endpoint;
    struct gate gate;
    int fd;
    size_t deployments;

    /* One worker, or else the metrics thread, accepts on it, and only that one touches these. */
    struct worker *worker;
    ev_io watcher;
    struct deadline backoff;
};

struct deployment {
    struct generation *generation;
    struct listener **listeners;
    size_t listener_count;
    SSL_CTX *guest_tls, *origin_tls;
    struct hosts_file *hosts;
    struct quota_limits limits;
};

struct deployment_plan {
    struct generation *generation;
    const struct deployment *previous; /* NULL at start */
    size_t workers;
    bool listen; /* false while draining, and for --check */
};

MUST_CHECK struct deployment *deployment_new(const struct deployment_plan *plan, struct error *err);

/* Closes the listeners that are in no other deployment; no worker may still watch those. */
void deployment_free(struct deployment *deployment);
