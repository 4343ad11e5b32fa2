/* The workers as one data path, which management changes through its hooks. */
#pragma once

#include "proxyd/control/control.h"

struct crew;
struct deployment;
struct helper;
struct loan;
struct login_keeper;
struct names;

/* Starts the workers and puts the current generation in force. With `inherited`, it shares those
 * listeners, and accepts nothing until crew_resume. */
MUST_CHECK struct crew *crew_start(struct control *control, struct helper *helper,
                                   const struct deployment *inherited, struct error *err);

/* These four are for a takeover, and their caller has control_hold. A pause leaves new connections
 * and queries in the kernel's queues. crew_yield then leaves the listeners to the other daemon. */
const struct deployment *crew_deployment(const struct crew *crew);
void crew_pause(struct crew *crew);
void crew_resume(struct crew *crew);
void crew_yield(struct crew *crew);

/* Serves the connections that wait in those of `offered`'s listeners that no other deployment has,
 * which closing them would reset. */
void crew_empty_unused(struct crew *crew, const struct deployment *offered);

struct names *crew_names(const struct crew *crew);
struct login_keeper *crew_login_keeper(const struct crew *crew);

/* Stops listening, and lets what is under way finish. Changes still reach what is open. Returns
 * how long the settings allow for that. */
int64_t crew_drain(struct crew *crew);

/* Serves a loan's listeners until it is recalled. If its sandbox goes first, or the daemon drains,
 * they are closed then. */
MUST_CHECK bool crew_borrow(struct crew *crew, struct loan *loan, struct error *err);

/* Closes its listeners, whether or not they are being served. */
void crew_recall(struct crew *crew, struct loan *loan);

size_t crew_connections(struct crew *crew);

/* To be called every second or two: stores the workers' counts and pending approvals. */
void crew_tick(struct crew *crew);

/* Closes all connections and ends the workers. No operation may be running or start. */
void crew_stop(struct crew *crew);
