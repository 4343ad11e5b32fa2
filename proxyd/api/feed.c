#include "proxyd/api/feed.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "audit/entry.h"
#include "audit/writer.h"
#include "common/alloc.h"
#include "common/list.h"
#include "proxyd/control/news.h"

#define INTAKE_LIMIT (8 * MIB)
#define QUEUE_LIMIT (2 * MIB)

enum {
    SUBSCRIPTION_LIMIT = 32, /* so that streams leave the control socket room for operations */
    ROUND_PAUSE_MS = 10,     /* under load, workers then need not wake the dealer for each batch */
};

const char *const event_type_names[] = {
    [EVENT_APPROVAL] = "approval",
    [EVENT_DENY] = "deny",
    [EVENT_ALLOW] = "allow",
    [EVENT_CHANGE] = "change",
};

struct subscription {
    struct link link;
    struct feed *feed;
    const struct event_filter *filter;
    int wake; /* an eventfd */
    struct delivery waiting;
};

struct intake {
    struct buf lines;
    uint64_t lost;
};

/* The locks are taken in this order: `lock`, the audit writer's, `intake_lock`. */
struct feed {
    struct control *control;
    pthread_t dealer;

    pthread_mutex_t lock; /* guards the subscriptions and what waits in them */
    struct list subscriptions;
    size_t subscription_count;

    pthread_mutex_t intake_lock; /* guards the rest */
    pthread_cond_t filled;
    struct intake intake;
    bool stopping;
};

static void append_text(struct buf *out, const char *name, struct slice data)
{
    buf_printf(out, "event: %s\ndata: ", name);
    buf_append(out, data);
    buf_append(out, SLICE("\n\n"));
}

static char *encode(const json_t *data)
{
    return xcheck(json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII));
}

void event_append(struct buf *out, const char *name, const json_t *data)
{
    AUTO_FREE char *text = encode(data);
    append_text(out, name, slice_of(text));
}

/* To be called before adding to what waits. */
static void wake(const struct subscription *subscription)
{
    const struct delivery *waiting = &subscription->waiting;
    if (!buf_len(&waiting->events) && !waiting->lost && !waiting->approval_held)
        (void)eventfd_write(subscription->wake, 1);
}

static bool wants(const struct event_filter *filter, enum event_type type, struct slice sandbox)
{
    return filter->types[type] && (!filter->sandbox || (type == EVENT_CHANGE && !sandbox.len) ||
                                   slice_equal(sandbox, slice_of(filter->sandbox)));
}

/* After one loss nothing is added, so that the gap is in one place. */
static void enqueue(struct delivery *waiting, enum event_type type, struct slice data)
{
    size_t before = buf_len(&waiting->events);
    if (!waiting->lost)
        append_text(&waiting->events, event_type_names[type], data);
    if (waiting->lost || waiting->events.failed) {
        buf_truncate(&waiting->events, before);
        waiting->lost++;
    }
}

static void deal(struct feed *feed, enum event_type type, struct slice sandbox, struct slice data,
                 bool names_approval)
{
    pthread_mutex_lock(&feed->lock);
    LIST_EACH (link, &feed->subscriptions) {
        struct subscription *subscription = CONTAINER_OF(link, struct subscription, link);
        if (wants(subscription->filter, type, sandbox)) {
            wake(subscription);
            enqueue(&subscription->waiting, type, data);
        }
        if (names_approval && wants(subscription->filter, EVENT_APPROVAL, sandbox)) {
            wake(subscription);
            subscription->waiting.approval_held = true;
        }
    }
    pthread_mutex_unlock(&feed->lock);
}

static void deal_news(void *feed, enum news_kind kind, const json_t *news)
{
    AUTO_FREE char *text = encode(news);
    deal(feed, kind == NEWS_APPROVAL ? EVENT_APPROVAL : EVENT_CHANGE,
         json_slice(json_object_get(news, "sandbox")), slice_of(text), false);
}

/* A record is ASCII on one line already. */
static void deal_records(struct feed *feed, struct slice lines)
{
    AUTO_BUF struct buf scratch = {0};
    struct audit_entry entry;
    struct error err;
    for (struct slice line; lines.len && slice_next(&lines, '\n', &line);) {
        if (!audit_entry_parse(line, &scratch, &entry, &err) ||
            (entry.type != ENTRY_CONNECTION && entry.type != ENTRY_REQUEST &&
             entry.type != ENTRY_DNS_QUERY))
            continue;
        deal(feed, entry.deny_kind.len ? EVENT_DENY : EVENT_ALLOW, entry.sandbox, line,
             entry.approval_id.len > 0);
    }
}

/* Nobody knows whose those records were, so all who follow decisions are told. */
static void deal_loss(struct feed *feed, uint64_t lost)
{
    pthread_mutex_lock(&feed->lock);
    LIST_EACH (link, &feed->subscriptions) {
        struct subscription *subscription = CONTAINER_OF(link, struct subscription, link);
        if (subscription->filter->types[EVENT_DENY] || subscription->filter->types[EVENT_ALLOW]) {
            wake(subscription);
            subscription->waiting.lost += lost;
        }
    }
    pthread_mutex_unlock(&feed->lock);
}

/* False when it is time to stop. */
static bool await_intake(struct feed *feed, struct intake *taken)
{
    pthread_mutex_lock(&feed->intake_lock);
    while (!feed->stopping && !buf_len(&feed->intake.lines) && !feed->intake.lost)
        pthread_cond_wait(&feed->filled, &feed->intake_lock);
    bool running = !feed->stopping;
    if (running) {
        *taken = feed->intake;
        feed->intake = (struct intake){.lines.cap = INTAKE_LIMIT};
    }
    pthread_mutex_unlock(&feed->intake_lock);
    return running;
}

static void *run_dealer(void *feed)
{
    for (struct intake taken; await_intake(feed, &taken);) {
        deal_records(feed, buf_slice(&taken.lines));
        if (taken.lost)
            deal_loss(feed, taken.lost);
        buf_free(&taken.lines);
        (void)poll(NULL, 0, ROUND_PAUSE_MS);
    }
    return NULL;
}

/* A buffer that has failed takes no more, so here too the gap is in one place. */
static void tap_all(void *context, struct slice lines, size_t count)
{
    struct feed *feed = context;
    pthread_mutex_lock(&feed->intake_lock);
    buf_append(&feed->intake.lines, lines);
    feed->intake.lost += feed->intake.lines.failed ? count : 0;
    pthread_cond_signal(&feed->filled);
    pthread_mutex_unlock(&feed->intake_lock);
}

static void tap_denials(void *feed, struct slice lines, size_t count)
{
    if (slice_find(lines, SLICE("\"deny_kind\":")) != SIZE_MAX)
        tap_all(feed, lines, count);
}

/* The cheapest that serves every subscriber. Called with the lock. */
static void choose_tap(struct feed *feed)
{
    audit_tap_fn *tap = NULL;
    LIST_EACH (link, &feed->subscriptions) {
        const bool *types = CONTAINER_OF(link, struct subscription, link)->filter->types;
        if (types[EVENT_ALLOW])
            tap = tap_all;
        else if (!tap && (types[EVENT_DENY] || types[EVENT_APPROVAL]))
            tap = tap_denials;
    }
    audit_writer_set_tap(control_audit_writer(feed->control), tap, feed);
}

static void feed_free(struct feed *feed)
{
    buf_free(&feed->intake.lines);
    pthread_cond_destroy(&feed->filled);
    pthread_mutex_destroy(&feed->intake_lock);
    pthread_mutex_destroy(&feed->lock);
    free(feed);
}

struct feed *feed_start(struct control *control, struct error *err)
{
    struct feed *feed = xcalloc(1, sizeof *feed);
    feed->control = control;
    feed->intake.lines.cap = INTAKE_LIMIT;
    pthread_mutex_init(&feed->lock, NULL);
    pthread_mutex_init(&feed->intake_lock, NULL);
    pthread_cond_init(&feed->filled, NULL);
    int failure = pthread_create(&feed->dealer, NULL, run_dealer, feed);
    if (failure) {
        error_set(err, ERROR_INTERNAL, "cannot start the events' thread: %s", strerror(failure));
        feed_free(feed);
        return NULL;
    }
    news_listen(control, deal_news, feed);
    return feed;
}

void feed_stop(struct feed *feed)
{
    if (!feed)
        return;
    news_listen(feed->control, NULL, NULL);
    pthread_mutex_lock(&feed->intake_lock);
    feed->stopping = true;
    pthread_cond_signal(&feed->filled);
    pthread_mutex_unlock(&feed->intake_lock);
    pthread_join(feed->dealer, NULL);
    feed_free(feed);
}

static struct subscription *subscribe_locked(struct feed *feed, const struct event_filter *filter,
                                             struct error *err)
{
    if (feed->subscription_count == SUBSCRIPTION_LIMIT) {
        error_set(err, ERROR_UNAVAILABLE,
                  "%d event streams are open already; close one, or share one between sandboxes",
                  SUBSCRIPTION_LIMIT);
        return NULL;
    }
    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0) {
        error_set(err, ERROR_UNAVAILABLE, "cannot open an event stream: %s", strerror(errno));
        return NULL;
    }
    struct subscription *subscription = xcalloc(1, sizeof *subscription);
    *subscription = (struct subscription){
        .feed = feed, .filter = filter, .wake = descriptor, .waiting.events.cap = QUEUE_LIMIT};
    list_append(&feed->subscriptions, &subscription->link);
    feed->subscription_count++;
    choose_tap(feed);
    return subscription;
}

struct subscription *feed_subscribe(struct feed *feed, const struct event_filter *filter,
                                    struct error *err)
{
    pthread_mutex_lock(&feed->lock);
    struct subscription *subscription = subscribe_locked(feed, filter, err);
    pthread_mutex_unlock(&feed->lock);
    return subscription;
}

void feed_unsubscribe(struct subscription *subscription)
{
    struct feed *feed = subscription->feed;
    pthread_mutex_lock(&feed->lock);
    link_remove(&subscription->link);
    feed->subscription_count--;
    choose_tap(feed);
    pthread_mutex_unlock(&feed->lock);
    close(subscription->wake);
    buf_free(&subscription->waiting.events);
    free(subscription);
}

int feed_descriptor(const struct subscription *subscription)
{
    return subscription->wake;
}

struct delivery feed_take(struct subscription *subscription)
{
    eventfd_t ignored;
    pthread_mutex_lock(&subscription->feed->lock);
    (void)eventfd_read(subscription->wake, &ignored);
    struct delivery taken = subscription->waiting;
    subscription->waiting = (struct delivery){.events.cap = QUEUE_LIMIT};
    pthread_mutex_unlock(&subscription->feed->lock);
    return taken;
}
