#include "proxyd/egress/dns_client.h"

#include <stdlib.h>

#include "common/buf.h"

struct dns_socket {
    struct link link;
    ev_io watcher;
};

void dns_client_schedule(struct dns_client *client)
{
    struct timeval wait;
    if (ares_timeout(client->ares, NULL, &wait))
        deadline_set(&client->retry, wait.tv_sec * SECOND + wait.tv_usec + MILLISECOND);
    else
        deadline_clear(&client->retry);
}

static void on_retry(struct deadline *deadline)
{
    struct dns_client *client = CONTAINER_OF(deadline, struct dns_client, retry);
    ares_process_fd(client->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    dns_client_schedule(client);
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev;
    struct dns_client *client = watcher->data;
    int fd = watcher->fd;
    ares_process_fd(client->ares, events & EV_READ ? fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? fd : ARES_SOCKET_BAD);
    dns_client_schedule(client);
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
    struct dns_client *client = context;
    LIST_EACH (link, &client->sockets) {
        struct dns_socket *old = CONTAINER_OF(link, struct dns_socket, link);
        if (old->watcher.fd == fd) {
            ev_io_stop(client->loop->ev, &old->watcher);
            loop_free_later(client->loop, link);
        }
    }
    /* With no memory for a watcher, the query times out. */
    struct dns_socket *added = readable || writable ? calloc(1, sizeof *added) : NULL;
    if (!added)
        return;
    ev_io_init(&added->watcher, on_ready, fd, (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    added->watcher.data = client;
    ev_io_start(client->loop->ev, &added->watcher);
    list_append(&client->sockets, &added->link);
}

static int set_servers(ares_channel ares, const struct endpoint_list *servers)
{
    AUTO_BUF struct buf list = {0};
    char text[ENDPOINT_TEXT_SIZE];
    for (size_t i = 0; i < servers->count; i++)
        buf_printf(&list, "%s%s", i ? "," : "", endpoint_format(&servers->items[i], text));
    const char *joined = buf_string(&list);
    return list.failed ? ARES_ENOMEM : ares_set_servers_ports_csv(ares, joined);
}

/* Returns the mask of the options that it has set. */
static int tame_later_versions(struct ares_options *options)
{
    int mask = 0;
    (void)options;
#ifdef ARES_OPT_QUERY_CACHE
    /* Its own cache has no bound, and would keep an answer for up to an hour. */
    options->qcache_max_ttl = 0;
    mask |= ARES_OPT_QUERY_CACHE;
#endif
#if ARES_VERSION >= 0x012000
    /* From 1.32 a server that has been quick gets 250 ms, so two tries would end within a second.
     * An AAAA query is not tried again once there is an A answer. */
    options->tries = 6;
    options->maxtimeout = 2 * options->timeout;
    mask |= ARES_OPT_MAXTIMEOUTMS;
#endif
    return mask;
}

int dns_client_open(struct dns_client *client, struct loop *loop, const struct settings *settings)
{
    /* No search domains and no aliases: the name that policy judged is the name that is asked.
     * Two tries, the second twice as long, end before timeouts.resolve. So where a lone server
     * ignores AAAA queries, its A answer still arrives in time. */
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = (int)min_size((size_t)(settings->timeouts_resolve / 4 / MILLISECOND) + 1, 5000),
        .tries = 2,
        .lookups = "b",
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = client,
    };
    *client = (struct dns_client){.loop = loop};
    deadline_init(&client->retry, loop, on_retry);
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
               ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB | tame_later_versions(&options);
    int status = ares_init_options(&client->ares, &options, mask);
    if (status != ARES_SUCCESS)
        client->ares = NULL;
    else if (settings->dns_servers.count)
        status = set_servers(client->ares, &settings->dns_servers);
    if (status != ARES_SUCCESS)
        dns_client_close(client);
    return status;
}

void dns_client_close(struct dns_client *client)
{
    if (!client->ares)
        return;
    ares_channel ares = client->ares;
    client->ares = NULL;
    ares_destroy(ares);
    deadline_stop(&client->retry);
}
