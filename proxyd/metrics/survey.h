/* Asks the workers and management how they are, and never waits for either. Each question gets a
 * ticket, and an answer counts for a ticket only if it was made after the asking. */
#pragma once

#include "proxyd/control/control.h"
#include "proxyd/metrics/report.h"
#include "proxyd/worker.h"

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
void survey_release(struct survey *survey, struct report *report);

/* While the workers still run. Nothing may be asked afterwards. */
void survey_stop(struct survey *survey);

/* Once the workers have ended, since they may hold its jobs. */
void survey_free(struct survey *survey);
