/* Checks responses, and counts and times them. */
#include "bench/load/load.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void tally_body(const struct run *run, struct exchange *exchange, const void *data, size_t length)
{
    if (length > run->expected_length - exchange->body_length ||
        memcmp(data, run->expected + exchange->body_length, length) != 0)
        errx(1, "a body differs from %s after byte %zu", run->plan.expect_file,
             exchange->body_length);
    exchange->body_length += length;
}

bool tally_response(struct run *run, const struct exchange *exchange)
{
    if (exchange->body_length != run->expected_length)
        errx(1, "a body ended after byte %zu", exchange->body_length);
    if (run->latency_count == run->latency_room) {
        run->latency_room = 2 * run->latency_room + 1024;
        run->latencies = reallocarray(run->latencies, run->latency_room, sizeof *run->latencies);
        if (!run->latencies)
            errx(1, "out of memory");
    }
    ev_tstamp now = ev_time();
    run->latencies[run->latency_count++] = now - exchange->start;
    run->requests++;
    ev_timer_again(EV_DEFAULT, &run->stall);
    return now < run->deadline;
}

static int compare_latencies(const void *left, const void *right)
{
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

void tally_print(struct run *run, double seconds)
{
    size_t count = run->latency_count;
    qsort(run->latencies, count, sizeof *run->latencies, compare_latencies);
    printf("{\"requests\":%lu,\"connections\":%lu,\"seconds\":%f,\"median\":%f,\"p99\":%f,"
           "\"tls\":\"%s\"}\n",
           run->requests, run->connections, seconds, run->latencies[count / 2],
           run->latencies[count * 99 / 100], run->negotiated ? run->negotiated : "");
    run->latency_count = 0;
}
