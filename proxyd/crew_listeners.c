/* Which thread accepts on which listener, and when. */
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "proxyd/acceptor.h"
#include "proxyd/crew_private.h"
#include "proxyd/loan.h"
#include "proxyd/metrics/server.h"

#define QUERY_PATIENCE (500 * MILLISECOND)
#define QUERY_POLL (2 * MILLISECOND)

static void log_listener(const char *verb, const struct listener *listener)
{
    char text[ENDPOINT_TEXT_SIZE];
    static const char *const purposes[] = {[LISTEN_PROXY] = "",
                                           [LISTEN_TRANSPARENT] = " for redirected TCP",
                                           [LISTEN_DNS_UDP] = " for DNS over UDP",
                                           [LISTEN_DNS_TCP] = " for DNS over TCP",
                                           [LISTEN_METRICS] = " for metrics and health"};
    log_info("%s%s on %s%s%s", verb, purposes[listener->gate.kind],
             endpoint_format(&listener->endpoint, text),
             listener->gate.owner[0] ? " for sandbox " : "", listener->gate.owner);
}

void crew_stop_listeners(struct crew *crew, const struct deployment *deployment)
{
    for (size_t i = 0; deployment && !crew->waiting && i < deployment->listener_count; i++) {
        struct listener *listener = deployment->listeners[i];
        if (listener->deployments > 1)
            continue;
        if (listener->gate.kind == LISTEN_METRICS)
            metrics_unlisten(crew->metrics, listener);
        else
            worker_call(listener->worker, acceptor_stop, listener);
        log_listener("no longer listening", listener);
    }
}

static void start_listener(struct crew *crew, struct listener *listener)
{
    worker_call(crew->workers[crew->next_acceptor++ % crew->worker_count], acceptor_start,
                listener);
}

void crew_start_listeners(struct crew *crew, const struct deployment *deployment)
{
    for (size_t i = 0; !crew->waiting && i < deployment->listener_count; i++) {
        struct listener *listener = deployment->listeners[i];
        if (listener->gate.kind == LISTEN_METRICS) {
            if (metrics_listen(crew->metrics, listener))
                log_listener("listening", listener);
        } else if (!listener->worker) {
            start_listener(crew, listener);
            log_listener("listening", listener);
        }
    }
}

static void end_loan(struct loan *loan)
{
    for (size_t i = 0; i < loan->count && loan->listeners[i].worker; i++)
        worker_call(loan->listeners[i].worker, acceptor_stop, &loan->listeners[i]);
    link_remove(&loan->link);
    loan_close(loan);
}

void crew_review_loans(struct crew *crew, const struct generation *next)
{
    LIST_EACH (link, &crew->loans) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        if (crew->draining || !loan_is_valid(loan, next))
            end_loan(loan);
    }
}

static bool borrow_locked(struct crew *crew, struct loan *loan, struct error *err)
{
    if (crew->draining)
        return FAIL(err, ERROR_UNAVAILABLE, "proxyd is stopping; try again");
    if (!loan_is_valid(loan, crew->current->generation))
        return FAIL(err, ERROR_NOT_FOUND, "sandbox '%s' has just been removed", loan->sandbox);
    for (size_t i = 0; !crew->waiting && i < loan->count; i++)
        start_listener(crew, &loan->listeners[i]);
    list_append(&crew->loans, &loan->link);
    return true;
}

bool crew_borrow(struct crew *crew, struct loan *loan, struct error *err)
{
    pthread_mutex_lock(&crew->lock);
    bool ok = borrow_locked(crew, loan, err);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

void crew_recall(struct crew *crew, struct loan *loan)
{
    pthread_mutex_lock(&crew->lock);
    end_loan(loan);
    pthread_mutex_unlock(&crew->lock);
}

/* Those that have a worker. */
static void call_acceptors(struct crew *crew, void (*run)(struct worker *, void *))
{
    for (size_t i = 0; i < crew->current->listener_count; i++) {
        struct listener *listener = crew->current->listeners[i];
        if (listener->worker)
            worker_call(listener->worker, run, listener);
    }
    LIST_EACH (link, &crew->loans) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        for (size_t i = 0; i < loan->count; i++)
            worker_call(loan->listeners[i].worker, run, &loan->listeners[i]);
    }
}

static void note_queries(struct worker *worker, void *pending)
{
    *(bool *)pending |= list_first(&worker->dns.queries) != NULL;
}

/* Guests' queries that are under way get a moment, so that their answers are among the names. */
void crew_pause(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    call_acceptors(crew, acceptor_pause);
    pthread_mutex_unlock(&crew->lock);
    for (int64_t until = clock_monotonic() + QUERY_PATIENCE;; usleep(QUERY_POLL)) {
        bool pending = false;
        crew_call_all(crew, note_queries, &pending);
        if (!pending || clock_monotonic() >= until)
            return;
    }
}

static void start_serving(struct crew *crew)
{
    crew->waiting = false;
    crew_start_listeners(crew, crew->current);
    LIST_EACH (link, &crew->loans) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        for (size_t i = 0; i < loan->count; i++)
            start_listener(crew, &loan->listeners[i]);
    }
}

void crew_resume(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    if (crew->waiting)
        start_serving(crew);
    else
        call_acceptors(crew, acceptor_start);
    pthread_mutex_unlock(&crew->lock);
}

void crew_empty_unused(struct crew *crew, const struct deployment *offered)
{
    pthread_mutex_lock(&crew->lock);
    for (size_t i = 0; i < offered->listener_count; i++) {
        struct listener *listener = offered->listeners[i];
        if (listener->deployments > 1 || listener->gate.kind == LISTEN_METRICS)
            continue;
        start_listener(crew, listener);
        worker_call(listener->worker, acceptor_stop, listener);
    }
    pthread_mutex_unlock(&crew->lock);
}
