#include "proxyd/metrics/survey.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "proxyd/metrics/process.h"

/* An acceptor that fails tries again several times within this. */
#define ACCEPT_MEMORY (500 * MILLISECOND)

struct probe {
    struct job job;
    struct survey *survey;
    struct worker *worker;
    bool posted;
    uint64_t answered;
    struct sample sample;
};

struct survey {
    struct control *control;
    struct ev_loop *ev;
    ev_async *answered;
    struct process process;
    pthread_t thread; /* asks for the status, which a hung disk or worker can hold up */

    pthread_mutex_t lock; /* over the rest; never held while waiting */
    pthread_cond_t wanted;
    bool stopping;
    uint64_t asked, status_asked, status_answered;
    json_t *status;
    size_t probe_count;
    struct probe probes[];
};

static void take_sample(const struct worker *worker, struct sample *sample)
{
    const struct egress *egress = &worker->egress;
    memcpy(sample->counters, worker->loop.counters, sizeof sample->counters);
    sample->measures = worker->loop.measures;
    sample->idle_upstreams = egress->idle_count;
    sample->busy_upstreams = egress->upstream_count - egress->idle_count;
    sample->origins = egress->origins.count;
    sample->accept_failing =
        worker->accept_failed_at && worker->loop.now - worker->accept_failed_at < ACCEPT_MEMORY;
}

static void run_probe(struct worker *worker, struct job *job)
{
    struct probe *probe = CONTAINER_OF(job, struct probe, job);
    struct survey *survey = probe->survey;
    pthread_mutex_lock(&survey->lock);
    take_sample(worker, &probe->sample);
    probe->posted = false;
    probe->answered = survey->asked;
    pthread_mutex_unlock(&survey->lock);
    ev_async_send(survey->ev, survey->answered);
}

static json_t *fetch_status(struct survey *survey)
{
    struct error err;
    json_t *status = control_call(survey->control, "status", NULL, getuid(), &err);
    if (status)
        json_object_set_new(status, "process", process_describe(&survey->process));
    return status;
}

static void *fetch_statuses(void *argument)
{
    struct survey *survey = argument;
    pthread_mutex_lock(&survey->lock);
    while (!survey->stopping) {
        uint64_t asked = survey->status_asked;
        if (asked == survey->status_answered) {
            pthread_cond_wait(&survey->wanted, &survey->lock);
            continue;
        }
        pthread_mutex_unlock(&survey->lock);
        json_t *status = fetch_status(survey);
        pthread_mutex_lock(&survey->lock);
        json_decref(survey->status);
        survey->status = status;
        survey->status_answered = asked;
        ev_async_send(survey->ev, survey->answered);
    }
    pthread_mutex_unlock(&survey->lock);
    return NULL;
}

struct survey *survey_start(struct control *control, struct worker *const *workers,
                            struct ev_loop *ev, ev_async *answered, struct error *err)
{
    size_t count = 0;
    while (workers[count])
        count++;
    struct survey *survey = xcalloc(1, sizeof *survey + count * sizeof(struct probe));
    survey->control = control;
    survey->ev = ev;
    survey->answered = answered;
    survey->probe_count = count;
    for (size_t i = 0; i < count; i++)
        survey->probes[i] =
            (struct probe){.job.run = run_probe, .survey = survey, .worker = workers[i]};
    process_open(&survey->process);
    pthread_mutex_init(&survey->lock, NULL);
    pthread_cond_init(&survey->wanted, NULL);
    int error = pthread_create(&survey->thread, NULL, fetch_statuses, survey);
    if (!error)
        return survey;
    error_set(err, ERROR_INTERNAL, "cannot start a thread for listen.metrics: %s", strerror(error));
    survey_free(survey);
    return NULL;
}

struct ticket survey_ask(struct survey *survey, bool with_status)
{
    pthread_mutex_lock(&survey->lock);
    const struct ticket ticket = {++survey->asked, with_status};
    for (size_t i = 0; i < survey->probe_count; i++) {
        struct probe *probe = &survey->probes[i];
        if (!probe->posted)
            worker_post(probe->worker, &probe->job);
        probe->posted = true;
    }
    if (with_status) {
        survey->status_asked = ticket.number;
        pthread_cond_signal(&survey->wanted);
    }
    pthread_mutex_unlock(&survey->lock);
    return ticket;
}

static size_t count_stuck(const struct survey *survey, struct ticket ticket)
{
    size_t stuck = 0;
    for (size_t i = 0; i < survey->probe_count; i++)
        stuck += survey->probes[i].answered < ticket.number;
    return stuck;
}

static bool is_status_late(const struct survey *survey, struct ticket ticket)
{
    return ticket.with_status && (survey->status_answered < ticket.number || !survey->status);
}

bool survey_is_answered(struct survey *survey, struct ticket ticket)
{
    pthread_mutex_lock(&survey->lock);
    bool answered = !count_stuck(survey, ticket) && !is_status_late(survey, ticket);
    pthread_mutex_unlock(&survey->lock);
    return answered;
}

static void add_sample(struct sample *sum, const struct sample *sample)
{
    uint64_t sums[sizeof *sum / sizeof(uint64_t)];
    uint64_t added[COUNT_OF(sums)];
    memcpy(sums, sum, sizeof sums);
    memcpy(added, sample, sizeof added);
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] += added[i];
    memcpy(sum, sums, sizeof sums);
}

void survey_report(struct survey *survey, struct ticket ticket, struct report *report)
{
    pthread_mutex_lock(&survey->lock);
    *report = (struct report){
        .stuck_workers = count_stuck(survey, ticket),
        .status_late = is_status_late(survey, ticket),
        .status = json_incref(survey->status),
    };
    for (size_t i = 0; i < survey->probe_count; i++)
        add_sample(&report->sum, &survey->probes[i].sample);
    pthread_mutex_unlock(&survey->lock);
}

/* Under the lock, since jansson's count does not order our reads before another thread's free. */
void survey_release(struct survey *survey, struct report *report)
{
    pthread_mutex_lock(&survey->lock);
    json_decref(report->status);
    pthread_mutex_unlock(&survey->lock);
}

void survey_stop(struct survey *survey)
{
    pthread_mutex_lock(&survey->lock);
    survey->stopping = true;
    pthread_cond_signal(&survey->wanted);
    pthread_mutex_unlock(&survey->lock);
    pthread_join(survey->thread, NULL);
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    process_close(&survey->process);
    json_decref(survey->status);
    pthread_cond_destroy(&survey->wanted);
    pthread_mutex_destroy(&survey->lock);
    free(survey);
}
