/* What crew.c shares with crew_listeners.c. */
#pragma once

#include <pthread.h>

#include "proxyd/crew.h"
#include "proxyd/worker.h"

struct crew {
    struct control *control;
    struct helper *helper;
    struct quotas quotas;
    struct ledger *ledger;
    struct names *names;
    struct login_keeper *login_keeper;
    struct expirer *expirer; /* set under the lock */
    struct metrics *metrics; /* likewise, once listen.metrics has been on */
    int64_t started;

    struct worker **workers; /* ends with NULL; fixed once they run */
    size_t worker_count;

    pthread_mutex_t lock; /* held from prepare to commit or abandon */
    struct deployment *current, *prepared;
    struct list loans;
    size_t next_acceptor;
    const struct deployment *inherited; /* until the first commit */
    bool waiting;                       /* for crew_resume, with no listener served yet */
    bool draining, yielded;

    pthread_mutex_t collecting; /* so that `log` sees counts that a tick is still storing */
    int64_t quiet_until;        /* a full disk fails every tick, and the log need not say so */
};

void crew_call_all(struct crew *crew, void (*run)(struct worker *, void *), void *argument);

/* The caller of these has the lock. The first stops those that no other deployment shares. */
void crew_stop_listeners(struct crew *crew, const struct deployment *deployment);
void crew_start_listeners(struct crew *crew, const struct deployment *deployment);
void crew_review_loans(struct crew *crew, const struct generation *next);
