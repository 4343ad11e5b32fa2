#include "proxyd/ingress/supply_wait.h"

static void ring(struct supply_waiter *waiter)
{
    struct supply_wait *wait = CONTAINER_OF(waiter, struct supply_wait, waiter);
    ev_async_send(wait->loop->ev, &wait->bell);
}

static void on_bell(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev, (void)events;
    struct supply_wait *wait = CONTAINER_OF(watcher, struct supply_wait, bell);
    supply_wait_cancel(wait);
    wait->done(wait);
}

void supply_wait_start(struct supply_wait *wait, struct loop *loop, struct supply *supply)
{
    wait->supply = supply_ref(supply);
    wait->loop = loop;
    wait->waiter = (struct supply_waiter){.wake = ring};
    ev_async_init(&wait->bell, on_bell);
    ev_async_start(loop->ev, &wait->bell);
    supply_await(supply, &wait->waiter);
}

void supply_wait_cancel(struct supply_wait *wait)
{
    if (!wait->supply)
        return;
    /* This takes the lock, so a `ring` on another thread has returned. */
    supply_cancel(wait->supply, &wait->waiter);
    ev_async_stop(wait->loop->ev, &wait->bell);
    supply_unref(wait->supply);
    wait->supply = NULL;
}
