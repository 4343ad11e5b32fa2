/* A worker's event loop. A turn handles the ready sockets, then runs the tasks that this queued,
 * then frees what was closed. So audit records and writes are batched, and an object outlives the
 * callback that closed it. */
#pragma once

#include <ev.h>
#include <pthread.h>

#include "common/clock.h"
#include "common/list.h"
#include "proxyd/net/counters.h"
#include "proxyd/net/measures.h"

struct loop {
    struct ev_loop *ev;
    int64_t now; /* monotonic, as of this turn */
    uint64_t counters[COUNTER_COUNT];
    ev_check turn_start;
    ev_prepare turn_end;
    ev_async stay_awake;
    pthread_mutex_t *lock; /* or NULL; its thread lets go of it only while it sleeps */
    struct list urgent_tasks, tasks, garbage;
    struct measures measures;
};

MUST_CHECK bool loop_open(struct loop *loop);
void loop_close(struct loop *loop);

/* Runs the queued tasks now. */
void loop_settle(struct loop *loop);

static inline void loop_count(struct loop *loop, enum counter counter)
{
    loop->counters[counter]++;
}

/* `since` is an earlier value of `now`. */
static inline void loop_time(struct loop *loop, enum latency latency, int64_t since)
{
    histogram_add(&loop->measures.latencies[latency], loop->now - since);
}

struct task {
    struct link link;
    void (*run)(struct task *task);
};

/* Queues a task for the end of the turn, once. link_remove cancels it. */
static inline void loop_defer(struct loop *loop, struct task *task)
{
    if (!link_is_listed(&task->link))
        list_append(&loop->tasks, &task->link);
}

/* The same, ahead of every ordinary task. */
static inline void loop_defer_urgent(struct loop *loop, struct task *task)
{
    list_append(&loop->urgent_tasks, &task->link);
}

/* Frees an object at the end of the turn. `first` is a link that is its first member. */
static inline void loop_free_later(struct loop *loop, struct link *first)
{
    list_append(&loop->garbage, first);
}

/* A timer that is cheap to push back, since traffic does that all the time. */
struct deadline {
    ev_timer timer;
    int64_t due;       /* 0 when it is not set */
    int64_t timer_due; /* never later than `due` */
    void (*expired)(struct deadline *deadline);
};

void deadline_init(struct deadline *deadline, struct loop *loop,
                   void (*expired)(struct deadline *));
void deadline_set(struct deadline *deadline, int64_t from_now);

static inline void deadline_clear(struct deadline *deadline)
{
    deadline->due = 0;
}

/* Must be called before the deadline's memory goes. */
void deadline_stop(struct deadline *deadline);
