#include "proxyd/net/loop.h"

#include <stdatomic.h>
#include <stdlib.h>

#define RESERVE_SIZE (4 * MIB) /* never touched, so it takes only addresses */

static _Atomic(void *) reserve;

/* libev aborts if one of its arrays cannot grow, so memory is set aside for that moment. */
static void *allocate_for_libev(void *old, long size)
{
    if (size == 0) {
        free(old);
        return NULL;
    }
    void *grown = realloc(old, (size_t)size);
    if (!grown) {
        free(atomic_exchange(&reserve, NULL));
        return realloc(old, (size_t)size);
    }
    if (!reserve)
        free(atomic_exchange(&reserve, malloc(RESERVE_SIZE)));
    return grown;
}

static void install_allocator(void)
{
    ev_set_allocator(allocate_for_libev);
}

static void on_turn_start(struct ev_loop *ev, ev_check *watcher, int events)
{
    (void)ev, (void)events;
    CONTAINER_OF(watcher, struct loop, turn_start)->now = clock_monotonic();
}

static void on_turn_end(struct ev_loop *ev, ev_prepare *watcher, int events)
{
    (void)ev, (void)events;
    loop_settle(CONTAINER_OF(watcher, struct loop, turn_end));
}

static void on_stay_awake(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev, (void)watcher, (void)events;
}

/* libev queues EV_ERROR for a socket that epoll refused, and would then sleep on it. */
static void before_sleep(struct ev_loop *ev)
{
    struct loop *loop = ev_userdata(ev);
    if (ev_pending_count(ev))
        ev_async_send(ev, &loop->stay_awake);
    if (loop->lock)
        pthread_mutex_unlock(loop->lock);
}

static void after_sleep(struct ev_loop *ev)
{
    const struct loop *loop = ev_userdata(ev);
    if (loop->lock)
        pthread_mutex_lock(loop->lock);
}

bool loop_open(struct loop *loop)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_allocator);
    *loop = (struct loop){
        .ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV | EVFLAG_NOSIGMASK | EVFLAG_NOTIMERFD),
        .now = clock_monotonic(),
    };
    if (!loop->ev)
        return false;
    ev_check_init(&loop->turn_start, on_turn_start);
    ev_set_priority(&loop->turn_start, EV_MAXPRI);
    ev_check_start(loop->ev, &loop->turn_start);
    ev_prepare_init(&loop->turn_end, on_turn_end);
    ev_prepare_start(loop->ev, &loop->turn_end);
    ev_async_init(&loop->stay_awake, on_stay_awake);
    ev_async_start(loop->ev, &loop->stay_awake);
    ev_set_userdata(loop->ev, loop);
    ev_set_loop_release_cb(loop->ev, before_sleep, after_sleep);
    return true;
}

void loop_close(struct loop *loop)
{
    loop_settle(loop);
    ev_loop_destroy(loop->ev);
}

void loop_settle(struct loop *loop)
{
    struct link *link;
    while ((link = list_pop(&loop->urgent_tasks)) || (link = list_pop(&loop->tasks))) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
    LIST_EACH (object, &loop->garbage)
        free(object);
    loop->garbage = (struct list){0};
}

static void arm(struct deadline *deadline, struct loop *loop)
{
    ev_timer_stop(loop->ev, &deadline->timer);
    ev_timer_set(&deadline->timer, (double)(deadline->due - loop->now) / SECOND, 0);
    ev_timer_start(loop->ev, &deadline->timer);
    deadline->timer_due = deadline->due;
}

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct deadline *deadline = CONTAINER_OF(timer, struct deadline, timer);
    struct loop *loop = timer->data;
    if (deadline->due > loop->now) {
        arm(deadline, loop);
    } else if (deadline->due) {
        deadline->due = 0;
        deadline->expired(deadline);
    }
}

void deadline_init(struct deadline *deadline, struct loop *loop, void (*expired)(struct deadline *))
{
    *deadline = (struct deadline){.expired = expired};
    ev_timer_init(&deadline->timer, on_timer, 0, 0);
    deadline->timer.data = loop;
}

void deadline_set(struct deadline *deadline, int64_t from_now)
{
    struct loop *loop = deadline->timer.data;
    deadline->due = loop->now + from_now;
    if (!ev_is_active(&deadline->timer) || deadline->due < deadline->timer_due)
        arm(deadline, loop);
}

void deadline_stop(struct deadline *deadline)
{
    struct loop *loop = deadline->timer.data;
    deadline->due = 0;
    ev_timer_stop(loop->ev, &deadline->timer);
}
