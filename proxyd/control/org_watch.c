#include "proxyd/control/org_watch.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/org_sync.h"

#define NEVER INT64_MAX
#define FIRST_RETRY SECOND
#define RECONNECT_LIMIT (30 * SECOND) /* the longest pause while a feed is down */
#define STEADY (10 * SECOND)          /* a feed that is lost sooner than this has not recovered */
#define FEED_TURN (200 * MILLISECOND) /* a wait on a feed does not hear of new settings */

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
    struct org_state *tried;         /* the state at the latest attempt */
    struct org_feed *feed;           /* of its source, or NULL */
    const struct settings *settings; /* at the first attempt */
    int64_t tried_at;
    int64_t percent;    /* of the usual pause that is taken, so that a fleet falls out of step */
    int64_t due_by;     /* for a retry or for news; else NEVER */
    int64_t retry;      /* doubles with each setback */
    int64_t well_since; /* 0 after a setback */
};

static void schedule_clear(struct schedule *schedule)
{
    org_feed_free(schedule->feed);
    org_state_unref(schedule->tried);
    settings_release(schedule->settings);
    *schedule = (struct schedule){0};
}

static bool same_path(const char *a, const char *b)
{
    return slice_equal(slice_of(a), slice_of(b));
}

static bool same_bypass(const struct bypass_list *a, const struct bypass_list *b)
{
    bool same = a->name_count == b->name_count && a->ranges.count == b->ranges.count;
    for (size_t i = 0; same && i < a->name_count; i++)
        same = strcmp(a->names[i], b->names[i]) == 0;
    for (size_t i = 0; same && i < a->ranges.count; i++)
        same = a->ranges.items[i].bits == b->ranges.items[i].bits &&
               cidr_contains(&a->ranges.items[i], &b->ranges.items[i].base);
    return same;
}

static bool same_upstream(const struct settings *a, const struct settings *b)
{
    return same_path(a->upstream_ca_file, b->upstream_ca_file) &&
           parent_equal(&a->upstream_proxy, &b->upstream_proxy) &&
           a->upstream_parent_resolves == b->upstream_parent_resolves &&
           same_bypass(&a->upstream_no_proxy, &b->upstream_no_proxy);
}

/* A feed's connections outlive a sync, and must not keep to roots or a route that are gone. */
static bool schedule_suits(const struct schedule *schedule, const struct settings *settings)
{
    return schedule->settings && org_state_suits(schedule->tried, settings) &&
           same_upstream(schedule->settings, settings) &&
           same_path(schedule->settings->org_ca_file, settings->org_ca_file) &&
           same_path(schedule->settings->org_client_cert, settings->org_client_cert) &&
           same_path(schedule->settings->org_client_key, settings->org_client_key);
}

static int64_t next_sync(const struct schedule *schedule, const struct generation *current)
{
    const struct settings *settings = current->settings;
    if (!current->org)
        return schedule->tried ? 0 : NEVER;
    if (!schedule_suits(schedule, settings))
        return 0;
    int64_t pause = settings->org_interval;
    /* A source that is well must not let the document lapse between two polls. */
    if (settings->org_max_age && settings->org_max_age / 2 < pause)
        pause = settings->org_max_age / 2;
    int64_t usual = schedule->tried_at + pause / 100 * schedule->percent;
    return schedule->due_by < usual ? schedule->due_by : usual;
}

static void back_off(struct schedule *schedule)
{
    const int64_t now = clock_monotonic();
    if (schedule->well_since && (!schedule->feed || now - schedule->well_since >= STEADY))
        schedule->retry = 0;
    schedule->well_since = 0;
    if (schedule->retry < DAY)
        schedule->retry = schedule->retry ? 2 * schedule->retry : FIRST_RETRY;
    if (schedule->feed && !org_feed_is_live(schedule->feed) && schedule->retry > RECONNECT_LIMIT)
        schedule->retry = RECONNECT_LIMIT;
    schedule->due_by = now + random_between(schedule->retry / 2, schedule->retry);
}

static void sync_once(struct control *control, struct schedule *schedule,
                      const struct generation *current)
{
    if (!current->org || !schedule_suits(schedule, current->settings)) {
        schedule_clear(schedule);
        if (!current->org)
            return;
        schedule->settings = settings_retain(current->settings);
        schedule->feed = org_feed_new(current->settings, &control->sync_cancelled);
    }
    org_state_unref(schedule->tried);
    schedule->tried = org_state_ref(current->org);
    schedule->due_by = NEVER;
    if (!org_sync_scheduled(control, schedule->tried, schedule->feed))
        back_off(schedule);
    else if (!schedule->well_since)
        schedule->well_since = clock_monotonic();
    schedule->tried_at = clock_monotonic();
    schedule->percent = random_between(80, 100);
}

static void listen_to_feed(struct schedule *schedule, int64_t due)
{
    const int64_t turn_ends = clock_monotonic() + FEED_TURN;
    enum org_news news = org_feed_await(schedule->feed, due < turn_ends ? due : turn_ends);
    /* Each refusal is recorded, so whoever can write the key must not set their pace. */
    const int64_t soonest = schedule->well_since ? 0 : schedule->tried_at + FIRST_RETRY;
    if (news == ORG_NEWS_CHANGE && soonest < schedule->due_by)
        schedule->due_by = soonest;
    else if (news == ORG_NEWS_LOSS)
        back_off(schedule);
}

static void *keep_syncing(void *context)
{
    struct control *control = context;
    struct schedule schedule = {0};
    pthread_mutex_lock(&control->current_lock);
    while (!atomic_load(&control->sync_cancelled)) {
        int64_t due = next_sync(&schedule, control->current);
        bool early = clock_monotonic() < due;
        if (early && !org_feed_is_live(schedule.feed)) {
            await_news(control, CLOCK_MONOTONIC, due);
            continue;
        }
        pthread_mutex_unlock(&control->current_lock);
        if (early) {
            listen_to_feed(&schedule, due);
        } else {
            struct generation *current = control_current(control);
            sync_once(control, &schedule, current);
            generation_unref(current);
        }
        pthread_mutex_lock(&control->current_lock);
    }
    pthread_mutex_unlock(&control->current_lock);
    schedule_clear(&schedule);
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
