/* Decisions over time, in a fixed number of buckets that widen by round steps as the period grows.
 * Times may come in any order. The zeroed timeline is empty. */
#pragma once

#include "common/base.h"

#define TIMELINE_BUCKETS 64

enum outcome {
    OUTCOME_ALLOWED,
    OUTCOME_OBSERVED,
    OUTCOME_DENIED,
    OUTCOME_COUNT,
};

struct timeline {
    int64_t width;       /* 0 while it is empty */
    int64_t first, last; /* the buckets in use; number N starts at N * width */
    uint64_t ring[TIMELINE_BUCKETS][OUTCOME_COUNT];
};

void timeline_add(struct timeline *timeline, int64_t time, enum outcome outcome, uint64_t count);

/* A count for each outcome. */
static inline const uint64_t *timeline_bucket(const struct timeline *timeline, int64_t number)
{
    return timeline->ring[number % TIMELINE_BUCKETS];
}

/* The next round span of time, which is a multiple of `width`. */
int64_t timeline_wider(int64_t width);
