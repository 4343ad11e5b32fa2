#include "proxyd/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxyd/dns/datagram.h"
#include "proxyd/dns/stream.h"
#include "proxyd/ingress/forward.h"
#include "proxyd/ingress/redirect.h"
#include "proxyd/net/listener.h"

#define BACKOFF (100 * MILLISECOND)

enum {
    ACCEPTS_PER_TURN = 16,
    ACCEPTS_AT_STOP = 8192,
};

struct accepted {
    struct job job;
    int fd;
    bool has_source;
    struct address source;
    struct gate gate;
};

static void serve(struct worker *worker, const struct accepted *accepted)
{
    struct client *client =
        client_accept(&worker->ingress, accepted->fd,
                      accepted->has_source ? &accepted->source : NULL, &accepted->gate);
    if (client && accepted->gate.kind == LISTEN_TRANSPARENT)
        redirect_start(client);
    else if (client && accepted->gate.kind == LISTEN_DNS_TCP)
        dns_stream_start(&worker->dns, client);
    else if (client)
        forward_start(client);
}

static void run_job(struct worker *worker, struct job *job)
{
    struct accepted *accepted = CONTAINER_OF(job, struct accepted, job);
    serve(worker, accepted);
    free(accepted);
}

static void deal(struct worker *worker, const struct accepted *accepted)
{
    if (!worker->crew[++worker->next_in_crew])
        worker->next_in_crew = 0;
    struct worker *chosen = worker->crew[worker->next_in_crew];
    struct accepted *copy = chosen == worker ? NULL : malloc(sizeof *copy);
    if (!copy) {
        serve(worker, accepted);
        return;
    }
    *copy = *accepted;
    worker_post(chosen, &copy->job);
}

/* False when there is no more to take for now. */
static bool accept_one(struct listener *listener)
{
    if (listener->gate.kind == LISTEN_DNS_UDP)
        return dns_datagram_receive(&listener->worker->dns, listener->fd, &listener->gate);
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    int fd = accept4(listener->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        struct endpoint source;
        struct accepted accepted = {.job.run = run_job, .fd = fd};
        accepted.has_source = endpoint_from_sockaddr((struct sockaddr *)&peer, &source);
        accepted.source = source.address;
        accepted.gate = listener->gate;
        deal(listener->worker, &accepted);
        return true;
    }
    if (listener_is_sound_after(errno))
        return errno != EAGAIN;
    /* With no descriptor left the socket stays readable, and the loop would spin. */
    loop_count(&listener->worker->loop, COUNT_ACCEPT_FAILURES);
    listener->worker->accept_failed_at = listener->worker->loop.now;
    ev_io_stop(listener->worker->loop.ev, &listener->watcher);
    deadline_set(&listener->backoff, BACKOFF);
    return false;
}

static void on_readable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev;
    struct listener *listener = CONTAINER_OF(watcher, struct listener, watcher);
    if (events & EV_ERROR) /* epoll had no room for it, and libev has stopped the watcher */
        deadline_set(&listener->backoff, BACKOFF);
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(listener); i++)
        continue;
}

static void on_backoff(struct deadline *deadline)
{
    struct listener *listener = CONTAINER_OF(deadline, struct listener, backoff);
    ev_io_start(listener->worker->loop.ev, &listener->watcher);
}

void acceptor_start(struct worker *worker, void *argument)
{
    struct listener *listener = argument;
    listener->worker = worker;
    listener->paused = false;
    deadline_init(&listener->backoff, &worker->loop, on_backoff);
    ev_io_init(&listener->watcher, on_readable, listener->fd, EV_READ);
    ev_io_start(worker->loop.ev, &listener->watcher);
}

void acceptor_stop(struct worker *worker, void *argument)
{
    struct listener *listener = argument;
    bool datagrams = listener->gate.kind == LISTEN_DNS_UDP;
    if (datagrams)
        dns_service_forget_socket(&worker->dns, listener->fd);
    for (int i = 0; !datagrams && !listener->paused && i < ACCEPTS_AT_STOP && accept_one(listener);
         i++)
        continue;
    acceptor_pause(worker, listener);
}

void acceptor_pause(struct worker *worker, void *argument)
{
    struct listener *listener = argument;
    listener->paused = true;
    ev_io_stop(worker->loop.ev, &listener->watcher);
    deadline_stop(&listener->backoff);
}
