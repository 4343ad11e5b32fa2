/* Accepts on a listener, on one worker, and deals the connections out to all the workers in turn.
 * That spreads the load evenly and needs only one socket for each listener. */
#pragma once

#include "proxyd/worker.h"

/* Both are for worker_call, whose argument is the listener. Stopping first takes the connections
 * that wait. */
void acceptor_start(struct worker *worker, void *argument);
void acceptor_stop(struct worker *worker, void *argument);

/* Likewise. It leaves them waiting, for another daemon, until the next acceptor_start. */
void acceptor_pause(struct worker *worker, void *argument);
