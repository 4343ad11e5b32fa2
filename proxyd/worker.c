#include "proxyd/worker.h"

#include <semaphore.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/block.h"
#include "common/json_memory.h"
#include "mitm-ca/leaf.h"
#include "proxyd/egress/pool.h"
#include "proxyd/ingress/recorder.h"
#include "proxyd/ingress/source_fetch.h"

enum {
    LEAVES_PER_WORKER = 4096,
};

static struct job *take_job(struct worker *worker)
{
    pthread_mutex_lock(&worker->jobs_lock);
    struct link *link = list_pop(&worker->jobs);
    pthread_mutex_unlock(&worker->jobs_lock);
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

static void on_wake(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev, (void)events;
    struct worker *worker = CONTAINER_OF(watcher, struct worker, wake);
    for (struct job *job; (job = take_job(worker));)
        job->run(worker, job);
}

void worker_post(struct worker *worker, struct job *job)
{
    /* Waking under the lock keeps the worker from running a last job and being freed meanwhile. */
    pthread_mutex_lock(&worker->jobs_lock);
    list_append(&worker->jobs, &job->link);
    ev_async_send(worker->loop.ev, &worker->wake);
    pthread_mutex_unlock(&worker->jobs_lock);
}

struct call {
    struct job job;
    void (*run)(struct worker *, void *);
    void *argument;
    sem_t done;
};

static void run_call(struct worker *worker, struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->run(worker, call->argument);
    sem_post(&call->done);
}

void worker_call(struct worker *worker, void (*run)(struct worker *, void *), void *argument)
{
    struct call call = {.job.run = run_call, .run = run, .argument = argument};
    sem_init(&call.done, 0, 0);
    worker_post(worker, &call.job);
    while (sem_wait(&call.done) != 0)
        continue;
    sem_destroy(&call.done);
}

static void *run_thread(void *argument)
{
    struct worker *worker = argument;
    json_memory_tolerate_failure();
    pthread_setname_np(pthread_self(), "proxyd-worker"); /* Landlock bars naming another thread */
    block_stock_open();
    ev_run(worker->loop.ev, 0);
    loop_close(&worker->loop);
    block_stock_close();
    return NULL;
}

struct worker *worker_start(struct worker *const *crew, struct quotas *quotas, struct names *names,
                            struct audit_writer *writer, struct error *err)
{
    struct worker *worker = xcalloc(1, sizeof *worker);
    struct loop *loop = &worker->loop;
    if (!loop_open(loop)) {
        error_set_errno(err, "cannot make an event loop");
        free(worker);
        return NULL;
    }
    worker->crew = crew;
    worker->egress = (struct egress){.loop = loop, .resolver = xcheck(resolver_new(loop))};
    worker->ingress =
        (struct ingress){.loop = loop, .egress = &worker->egress, .quotas = quotas, .names = names};
    worker->dns.ingress = &worker->ingress;
    budget_open(&worker->ingress);
    meters_open(&worker->ingress);
    recorder_open(&worker->ingress, writer);
    pthread_mutex_init(&worker->jobs_lock, NULL);
    ev_async_init(&worker->wake, on_wake);
    ev_async_start(loop->ev, &worker->wake);
    int error = pthread_create(&worker->thread, NULL, run_thread, worker);
    if (!error)
        return worker;
    error_set(err, ERROR_INTERNAL, "cannot start a worker: %s; lower the setting workers",
              strerror(error));
    resolver_free(worker->egress.resolver);
    loop_close(loop);
    free(worker);
    return NULL;
}

void worker_deploy(struct worker *worker, void *deployment)
{
    const struct deployment *next = deployment;
    const struct generation *generation = next->generation;
    struct ingress *ingress = &worker->ingress;
    struct egress *egress = &worker->egress;
    const struct generation *previous = ingress->generation;
    ingress->generation = generation;
    ingress->settings = egress->settings = generation->settings;
    ingress->limits = next->limits;
    ingress->tls = next->guest_tls;
    egress->tls = next->origin_tls;
    egress->snapshot = generation->snapshot;
    resolver_configure(egress->resolver, generation->settings, next->hosts);
    bool new_settings = !previous || previous->settings != generation->settings;
    if (new_settings || previous->ca != generation->ca) {
        leaf_cache_free(ingress->leaves);
        ingress->leaves = xcheck(leaf_cache_new(generation->ca, LEAVES_PER_WORKER));
    }
    if (new_settings)
        pool_retire(egress);
    dns_service_review(&worker->dns);
    if (previous)
        ingress_review(ingress, previous);
    /* After the review, so that a name that is now denied is not asked for again. */
    if (new_settings)
        resolver_restart(egress->resolver);
}

void worker_drain(struct worker *worker, void *unused)
{
    (void)unused;
    ingress_drain(&worker->ingress);
}

void worker_close(struct worker *worker, void *unused)
{
    (void)unused;
    ingress_close(&worker->ingress);
    source_fetches_close(&worker->ingress);
    dns_service_close(&worker->dns);
    pool_close(&worker->egress);
    resolver_free(worker->egress.resolver);
}

static void leave_loop(struct worker *worker, void *unused)
{
    (void)unused;
    ev_break(worker->loop.ev, EVBREAK_ALL);
}

void worker_stop(struct worker *worker)
{
    worker_call(worker, leave_loop, NULL);
    pthread_join(worker->thread, NULL);
    pthread_mutex_destroy(&worker->jobs_lock);
    free(worker);
}
