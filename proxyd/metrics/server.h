/* Serves listen.metrics on a thread of its own, which waits for no worker, disk or client. */
#pragma once

#include "proxyd/control/control.h"
#include "proxyd/worker.h"

struct metrics;

/* `workers` ends with NULL. */
MUST_CHECK struct metrics *metrics_start(struct control *control, struct worker *const *workers,
                                         struct error *err);

/* Any thread may call these two. The first does nothing, and is false, if it already listens. */
bool metrics_listen(struct metrics *metrics, struct listener *listener);
void metrics_unlisten(struct metrics *metrics, struct listener *listener);

/* While the workers still run, and with no listener left. Takes NULL. */
void metrics_stop(struct metrics *metrics);

/* Once the workers have ended. Takes NULL. */
void metrics_free(struct metrics *metrics);
