#include "proxyd/api/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/alloc.h"
#include "proxyd/api/connection.h"
#include "proxyd/api/feed.h"
#include "proxyd/control/tenure.h"

enum {
    CLIENT_LIMIT = 256,
    ACCEPT_PAUSE_MS = 100,
};

struct client {
    struct api_connection connection;
    pthread_t thread;
    bool started;
    atomic_bool finished;
};

struct api {
    struct api_services services;
    int listener;
    sem_t opened;
    pthread_t acceptor;
    struct client clients[CLIENT_LIMIT]; /* only the acceptor starts and joins them */
};

static void *serve_client(void *argument)
{
    struct client *client = argument;
    api_serve(&client->connection);
    client->finished = true;
    return NULL;
}

static void join_client(struct client *client)
{
    if (client->started)
        pthread_join(client->thread, NULL);
    client->started = false;
}

static bool start_client(struct api *api, int fd, uid_t uid)
{
    for (size_t i = 0; i < CLIENT_LIMIT; i++) {
        struct client *client = &api->clients[i];
        if (client->started && !client->finished)
            continue;
        join_client(client);
        *client = (struct client){.connection = {.services = &api->services, .fd = fd, .uid = uid}};
        client->started = pthread_create(&client->thread, NULL, serve_client, client) == 0;
        return client->started;
    }
    return false;
}

static void admit(struct api *api, int fd)
{
    struct api_connection stranger = {.services = &api->services, .fd = fd};
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        (peer.uid != 0 && peer.uid != geteuid()))
        api_refuse(&stranger, 403, "the control socket serves only the daemon's own user and root");
    else if (start_client(api, fd, peer.uid))
        return;
    else
        api_refuse(&stranger, 503,
                   "the control socket has all the clients it can serve; try again");
    close(fd);
}

static void *accept_clients(void *argument)
{
    struct api *api = argument;
    (void)TEMP_FAILURE_RETRY(sem_wait(&api->opened));
    while (api_wait(&api->services, api->listener, POLLIN, -1)) {
        int fd = accept4(api->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0)
            admit(api, fd);
        else /* out of descriptors, most likely, and the listener stays readable */
            (void)poll(NULL, 0, ACCEPT_PAUSE_MS);
    }
    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        join_client(&api->clients[i]);
    return NULL;
}

/* The API's threads leave signals to the main loop. */
static bool start_acceptor(struct api *api, struct error *err)
{
    sigset_t all;
    sigset_t before;
    api->services.stop = eventfd(0, EFD_CLOEXEC);
    if (api->services.stop < 0)
        return FAIL_ERRNO(err, "cannot start the control API");
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(&api->acceptor, NULL, accept_clients, api);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = result;
    return result == 0 || FAIL_ERRNO(err, "cannot start the control API's thread");
}

static void api_free(struct api *api)
{
    feed_stop(api->services.feed);
    close(api->listener);
    sem_destroy(&api->opened);
    if (api->services.stop >= 0)
        close(api->services.stop);
    free(api);
}

struct api *api_start(struct control *control, struct leases *leases, struct handover *handover,
                      int listener, struct error *err)
{
    struct api *api = xcalloc(1, sizeof *api);
    api->services.control = control;
    api->services.leases = leases;
    api->services.stop = -1;
    api->services.handover = handover;
    api->listener = listener;
    sem_init(&api->opened, 0, 0);
    api->services.feed = feed_start(control, err);
    if (api->services.feed && start_acceptor(api, err))
        return api;
    api_free(api);
    return NULL;
}

void api_open(struct api *api)
{
    sem_post(&api->opened);
}

void api_stop(struct api *api)
{
    if (!api)
        return;
    if (!control_has_yielded(api->services.control))
        (void)unlink(control_socket_path(api->services.control));
    (void)eventfd_write(api->services.stop, 1);
    api_open(api); /* in case it never was */
    pthread_join(api->acceptor, NULL);
    api_free(api);
}
