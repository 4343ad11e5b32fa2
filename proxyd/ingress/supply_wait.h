/* A worker's wait for the end of a supply's turn, which any thread may be taking. */
#pragma once

#include "credstore/supply.h"
#include "proxyd/net/loop.h"

struct supply_wait {
    void (*done)(struct supply_wait *wait); /* on the worker, never from inside the start */

    struct supply *supply; /* NULL unless it is waiting */
    struct supply_waiter waiter;
    struct loop *loop;
    ev_async bell;
};

void supply_wait_start(struct supply_wait *wait, struct loop *loop, struct supply *supply);

/* Does nothing unless it is waiting. */
void supply_wait_cancel(struct supply_wait *wait);
