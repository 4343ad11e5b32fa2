#include "proxyd/control/org_watch.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/org_sync.h"

#define NEVER INT64_MAX
#define FIRST_RETRY SECOND

struct org_watch {
    struct control *control;
    pthread_t threads[2];
    size_t thread_count;
};

/* With current_lock held. Returns at `until` on that clock, at a new generation, or to stop. */
static void await_news(struct control *control, clockid_t clock, int64_t until)
{
    const struct timespec deadline = {until / SECOND, until % SECOND * 1000};
    if (until == NEVER)
        pthread_cond_wait(&control->published, &control->current_lock);
    else
        pthread_cond_clockwait(&control->published, &control->current_lock, clock, &deadline);
}

struct schedule {
    struct org_state *tried; /* the state at the latest attempt */
    int64_t tried_at;
    int64_t retry; /* doubles with each failure; 0 after a success */
};

static int64_t next_sync(const struct schedule *schedule, const struct generation *current)
{
    const struct settings *settings = current->settings;
    if (!current->org)
        return NEVER;
    if (!org_state_suits(schedule->tried, settings))
        return 0;
    int64_t pause = settings->org_interval;
    /* A source that is well must not let the document lapse between two polls. */
    if (settings->org_max_age && settings->org_max_age / 2 < pause)
        pause = settings->org_max_age / 2;
    return schedule->tried_at +
           (schedule->retry && schedule->retry < pause ? schedule->retry : pause);
}

static void sync_once(struct control *control, struct schedule *schedule)
{
    struct error reported;
    if (org_sync(control, getuid(), false, &reported))
        schedule->retry = 0;
    else if (schedule->retry < DAY)
        schedule->retry = schedule->retry ? 2 * schedule->retry : FIRST_RETRY;
    schedule->tried_at = clock_monotonic();
}

static void *keep_syncing(void *context)
{
    struct control *control = context;
    struct schedule schedule = {0};
    pthread_mutex_lock(&control->current_lock);
    while (!atomic_load(&control->sync_cancelled)) {
        int64_t due = next_sync(&schedule, control->current);
        if (clock_monotonic() < due) {
            await_news(control, CLOCK_MONOTONIC, due);
            continue;
        }
        struct org_state *previous = schedule.tried;
        schedule.tried = org_state_ref(control->current->org);
        pthread_mutex_unlock(&control->current_lock);
        org_state_unref(previous);
        sync_once(control, &schedule);
        pthread_mutex_lock(&control->current_lock);
    }
    pthread_mutex_unlock(&control->current_lock);
    org_state_unref(schedule.tried);
    return NULL;
}

static void *keep_time(void *context)
{
    struct control *control = context;
    int64_t handled = 0;
    int64_t not_before = 0; /* monotonic */
    pthread_mutex_lock(&control->current_lock);
    while (!atomic_load(&control->sync_cancelled)) {
        /* 0 is also the moment of a policy that has yet to come. */
        int64_t stale_at = control->current->org ? org_state_stale_at(control->current) : 0;
        if (!stale_at || clock_wall() < stale_at) {
            handled = 0;
            await_news(control, CLOCK_REALTIME, stale_at ? stale_at : NEVER);
            continue;
        }
        /* A clock that is set back revives the policy, which must then lapse again. */
        if (stale_at == handled || clock_monotonic() < not_before) {
            await_news(control, CLOCK_MONOTONIC, clock_monotonic() + FIRST_RETRY);
            continue;
        }
        pthread_mutex_unlock(&control->current_lock);
        struct error err;
        if (org_sync_lapse(control, &err)) {
            handled = stale_at;
        } else {
            log_error("connections outlive the organisation policy: %s", err.message);
            not_before = clock_monotonic() + FIRST_RETRY;
        }
        pthread_mutex_lock(&control->current_lock);
    }
    pthread_mutex_unlock(&control->current_lock);
    return NULL;
}

struct org_watch *org_watch_start(struct control *control, struct error *err)
{
    void *(*const jobs[])(void *) = {keep_syncing, keep_time};
    struct org_watch *watch = xcalloc(1, sizeof *watch);
    watch->control = control;
    for (; watch->thread_count < COUNT_OF(jobs); watch->thread_count++) {
        size_t index = watch->thread_count;
        int failure = pthread_create(&watch->threads[index], NULL, jobs[index], control);
        if (failure) {
            errno = failure;
            error_set_errno(err, "cannot start a thread for the organisation policy");
            org_watch_stop(watch);
            return NULL;
        }
    }
    return watch;
}

void org_watch_stop(struct org_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->control->current_lock);
    atomic_store(&watch->control->sync_cancelled, true);
    pthread_cond_broadcast(&watch->control->published);
    pthread_mutex_unlock(&watch->control->current_lock);
    for (size_t i = 0; i < watch->thread_count; i++)
        pthread_join(watch->threads[i], NULL);
    free(watch);
}
