/* A thread with its own loop, guests, resolver and pool. A connection stays on its worker, and
 * other threads reach a worker only by leaving it a job. */
#pragma once

#include "proxyd/deployment.h"
#include "proxyd/dns/service.h"
#include "proxyd/ingress/ingress.h"

struct job {
    struct link link;
    void (*run)(struct worker *worker, struct job *job); /* on the worker's thread */
};

struct worker {
    pthread_t thread;
    struct loop loop;
    struct egress egress;
    struct ingress ingress;
    struct dns_service dns;

    pthread_mutex_t jobs_lock;
    struct list jobs;
    ev_async wake;

    struct worker *const *crew; /* all the workers, ending with NULL */
    size_t next_in_crew;        /* who gets the next connection that this one accepts */
    int64_t accept_failed_at;   /* the last time, or 0 */
};

MUST_CHECK struct worker *worker_start(struct worker *const *crew, struct quotas *quotas,
                                       struct names *names, struct audit_writer *writer,
                                       struct error *err);

void worker_post(struct worker *worker, struct job *job);

/* Runs a function on the worker's thread, and waits for it. */
void worker_call(struct worker *worker, void (*run)(struct worker *, void *), void *argument);

/* These three are for worker_call. */

/* Puts a deployment in force and closes what it denies. The last one must still be alive. */
void worker_deploy(struct worker *worker, void *deployment);
void worker_drain(struct worker *worker, void *unused);

/* Closes all its connections. */
void worker_close(struct worker *worker, void *unused);

/* Ends the thread and frees it. It has been closed, and nothing posts to it any more. */
void worker_stop(struct worker *worker);
