/* What the pages of listen.metrics are written from. */
#pragma once

#include "common/json.h"
#include "proxyd/net/counters.h"
#include "proxyd/net/measures.h"

/* A worker's numbers, or the sum of all. It holds only uint64_t, so that it adds up as an array. */
struct sample {
    uint64_t counters[COUNTER_COUNT];
    struct measures measures;
    uint64_t idle_upstreams, busy_upstreams, origins;
    uint64_t accept_failing;
};

/* Whoever has not answered is given as it last answered. */
struct report {
    struct sample sum;
    size_t stuck_workers;
    bool status_late;
    json_t *status; /* that of `policyctl status`, with "process"; NULL until one has come */
};

/* The status's member at a path such as "audit.records", or NULL. */
const json_t *report_find(const struct report *report, const char *path);
bool report_says(const struct report *report, const char *path, const char *text);
