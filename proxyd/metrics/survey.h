/* Asks the workers and management how they are, and never waits for either. Each question gets a
 * ticket, and an answer counts for a ticket only if it was made after the asking. */
#pragma once

#include "proxyd/control/control.h"
#include "proxyd/worker.h"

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

struct survey;

/* `workers` ends with NULL. After each answer, `answered` is sent to `ev`. */
MUST_CHECK struct survey *survey_start(struct control *control, struct worker *const *workers,
                                       struct ev_loop *ev, ev_async *answered, struct error *err);

struct ticket {
    uint64_t number;
    bool with_status;
};

struct ticket survey_ask(struct survey *survey, bool with_status);
bool survey_is_answered(struct survey *survey, struct ticket ticket);

/* The caller releases the report's status. */
void survey_report(struct survey *survey, struct ticket ticket, struct report *report);

/* While the workers still run. Nothing may be asked afterwards. */
void survey_stop(struct survey *survey);

/* Once the workers have ended, since they may hold its jobs. */
void survey_free(struct survey *survey);
