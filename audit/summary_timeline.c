#include "audit/summary_timeline.h"

#include "audit/summary_ledger.h"
#include "common/clock.h"

int64_t timeline_wider(int64_t width)
{
    static const int64_t steps[] = {5 * SECOND, 10 * SECOND, 30 * SECOND, MINUTE,
                                    5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR,
                                    3 * HOUR,   6 * HOUR,    12 * HOUR,   DAY};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i] > width)
            return steps[i];
    }
    return 2 * width;
}

static void count_in(struct timeline *timeline, int64_t number, size_t outcome, uint64_t count)
{
    uint64_t *sum = &timeline->ring[number % TIMELINE_BUCKETS][outcome];
    *sum = figure_sum(*sum, count);
}

static void widen(struct timeline *timeline)
{
    int64_t width = timeline_wider(timeline->width), factor = width / timeline->width;
    struct timeline wider = {width, timeline->first / factor, timeline->last / factor};
    for (int64_t number = timeline->first; number <= timeline->last; number++) {
        for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            count_in(&wider, number / factor, outcome, timeline_bucket(timeline, number)[outcome]);
    }
    *timeline = wider;
}

void timeline_add(struct timeline *timeline, int64_t time, enum outcome outcome, uint64_t count)
{
    time = time < 0 ? 0 : time;
    if (!timeline->width)
        *timeline = (struct timeline){SECOND, time / SECOND, time / SECOND};
    while (time / timeline->width - timeline->first >= TIMELINE_BUCKETS ||
           timeline->last - time / timeline->width >= TIMELINE_BUCKETS)
        widen(timeline);
    int64_t number = time / timeline->width;
    timeline->first = number < timeline->first ? number : timeline->first;
    timeline->last = number > timeline->last ? number : timeline->last;
    count_in(timeline, number, outcome, count);
}
