/* What a worker counts by kind, or times. Like its counters, they are its own and take no lock. */
#pragma once

#include "authorizer/verdict.h"
#include "proxyd/http/trouble.h"

enum decided {
    DECIDED_CONNECTION,
    DECIDED_REQUEST,
    DECIDED_DNS_QUERY,
    DECIDED_COUNT,
};

enum latency {
    LATENCY_RESOLVE,
    LATENCY_CONNECT,
    LATENCY_HANDSHAKE,
    LATENCY_FIRST_BYTE,
    LATENCY_COUNT,
};

/* In microseconds. A model may think for minutes before its first byte. */
static const int64_t latency_bounds[] = {500,     1000,     2500,     5000,     10000,   25000,
                                         50000,   100000,   250000,   500000,   1000000, 2500000,
                                         5000000, 10000000, 30000000, 300000000};

struct histogram {
    uint64_t buckets[COUNT_OF(latency_bounds) + 1]; /* not cumulative; the last has no bound */
    uint64_t sum;
};

struct decision_counts {
    uint64_t allowed, denied[DENY_KIND_COUNT], observed[DENY_KIND_COUNT];
};

struct measures {
    struct decision_counts decisions[DECIDED_COUNT];
    uint64_t troubles[TROUBLE_KIND_COUNT];
    struct histogram latencies[LATENCY_COUNT];
};

static inline void measure_decision(struct measures *measures, enum decided about,
                                    const struct verdict *verdict)
{
    struct decision_counts *counts = &measures->decisions[about];
    if (!verdict->allowed)
        counts->denied[verdict->kind]++;
    else if (verdict->observed)
        counts->observed[verdict->kind]++;
    else
        counts->allowed++;
}

/* A guest that leaves and a denial are no failures of the proxy's or the origin's. */
static inline void measure_trouble(struct measures *measures, const struct trouble *trouble)
{
    if (trouble->kind != TROUBLE_GUEST_GONE && trouble->kind != TROUBLE_DENIED)
        measures->troubles[trouble->kind]++;
}

static inline void histogram_add(struct histogram *histogram, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(latency_bounds) && duration > latency_bounds[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum += (uint64_t)duration;
}
