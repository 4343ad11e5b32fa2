#include "proxyd/deployment.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "common/alloc.h"
#include "proxyd/control/route.h"
#include "proxyd/egress/pool.h"
#include "proxyd/net/flow.h"
#include "proxyd/net/listener.h"
#include "proxyd/net/tls.h"
#include "rules/hosts_file.h"

enum {
    DESCRIPTORS_FOR_CONTROL = 128,
    DESCRIPTORS_PER_WORKER = 16 + 2 * PIPES_PER_WORKER + MOST_IDLE_PER_WORKER,
};

/* Each connection may need a second descriptor upstream. */
static struct quota_limits limits_of(const struct settings *settings, size_t workers,
                                     size_t listeners)
{
    struct rlimit descriptors = {.rlim_cur = 1024};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    size_t reserve = DESCRIPTORS_FOR_CONTROL + workers * DESCRIPTORS_PER_WORKER + listeners;
    size_t usable = descriptors.rlim_cur - min_size(reserve, descriptors.rlim_cur / 2);
    size_t connections = settings->limits_connections ? settings->limits_connections : usable / 2;
    return (struct quota_limits){connections, settings->limits_sandbox_connections,
                                 .newcomers = max_size(connections / 16 / workers, 1)};
}

/* Deployments list their listeners in much the same order, so the search starts at `hint`. */
static struct listener *find_listener(const struct deployment *deployment, size_t hint,
                                      const struct endpoint *endpoint, const struct gate *gate)
{
    for (size_t i = 0; deployment && i < deployment->listener_count; i++) {
        struct listener *listener = deployment->listeners[(hint + i) % deployment->listener_count];
        if (endpoint_equal(&listener->endpoint, endpoint) && listener->gate.kind == gate->kind &&
            strcmp(listener->gate.owner, gate->owner) == 0)
            return listener;
    }
    return NULL;
}

static int type_of(const struct listener *listener)
{
    return listener->gate.kind == LISTEN_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM;
}

/* A socket on the same port that the new deployment has no use for, or -1. */
static int find_retiring(const struct deployment *previous, const struct listener *added)
{
    for (size_t i = 0; previous && i < previous->listener_count; i++) {
        const struct listener *listener = previous->listeners[i];
        if (listener->deployments == 1 && listener->endpoint.port == added->endpoint.port &&
            type_of(listener) == type_of(added) &&
            address_is_ipv4(&listener->endpoint.address) ==
                address_is_ipv4(&added->endpoint.address))
            return listener->fd;
    }
    return -1;
}

static void add_listener(struct deployment *self, const struct deployment *previous,
                         const struct endpoint *endpoint, const struct gate *gate)
{
    struct listener *listener = find_listener(previous, self->listener_count, endpoint, gate);
    if (!listener) {
        listener = xcalloc(1, sizeof *listener);
        listener->endpoint = *endpoint;
        listener->fd = -1;
        listener->gate = *gate;
    }
    listener->deployments++;
    self->listeners = xgrow(self->listeners, self->listener_count, sizeof(struct listener *));
    self->listeners[self->listener_count++] = listener;
}

static const struct {
    const char *key;
    size_t offset;
} shared_listeners[] = {
    [LISTEN_PROXY] = {"listen.proxy", offsetof(struct settings, listen_proxy)},
    [LISTEN_TRANSPARENT] = {"listen.transparent", offsetof(struct settings, listen_transparent)},
    [LISTEN_DNS_UDP] = {"listen.dns", offsetof(struct settings, listen_dns)},
    [LISTEN_DNS_TCP] = {"listen.dns", offsetof(struct settings, listen_dns)},
    [LISTEN_METRICS] = {"listen.metrics", offsetof(struct settings, listen_metrics)},
};

static void list_listeners(struct deployment *self, const struct deployment *previous)
{
    const struct sandbox_directory *sandboxes = self->generation->sandboxes;
    for (size_t kind = 0; kind < COUNT_OF(shared_listeners); kind++) {
        const struct endpoint_list *list = (const void *)((const char *)self->generation->settings +
                                                          shared_listeners[kind].offset);
        for (size_t i = 0; i < list->count; i++)
            add_listener(self, previous, &list->items[i], &(struct gate){(enum listen_kind)kind});
    }
    for (size_t i = 0; i < sandbox_count(sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(sandboxes, i);
        struct gate gate = {LISTEN_PROXY};
        memcpy(gate.owner, sandbox->name, sizeof gate.owner);
        if (sandbox->has_listener)
            add_listener(self, previous, &sandbox->listener, &gate);
    }
}

/* A daemon that drains still says so. */
static void keep_metrics_listeners(struct deployment *self, const struct deployment *previous)
{
    for (size_t i = 0; previous && i < previous->listener_count; i++) {
        const struct listener *listener = previous->listeners[i];
        if (listener->gate.kind == LISTEN_METRICS)
            add_listener(self, previous, &listener->endpoint, &listener->gate);
    }
}

static bool open_listeners(struct deployment *self, const struct deployment *previous,
                           struct error *err)
{
    list_listeners(self, previous);
    for (size_t i = 0; i < self->listener_count; i++) {
        struct listener *listener = self->listeners[i];
        const struct gate *gate = &listener->gate;
        if (listener->fd < 0)
            listener->fd = listener_bind(&listener->endpoint, type_of(listener),
                                         find_retiring(previous, listener), err);
        if (listener->fd < 0)
            return FAIL_PREFIX(err, "%s%s",
                               gate->owner[0] ? "sandbox " : shared_listeners[gate->kind].key,
                               gate->owner);
    }
    return true;
}

static SSL_CTX *share(SSL_CTX *context)
{
    SSL_CTX_up_ref(context);
    return context;
}

static bool make_contexts(struct deployment *self, const struct deployment *previous,
                          struct error *err)
{
    const struct settings *settings = self->generation->settings;
    self->guest_tls = previous ? share(previous->guest_tls) : tls_guest_context(err);
    if (!self->guest_tls)
        return false;
    /* Settings that have been read again may name a file that has changed. */
    bool same = previous && previous->generation->settings == settings;
    self->origin_tls =
        same ? share(previous->origin_tls) : tls_origin_context(settings->upstream_ca_file, err);
    return self->origin_tls != NULL;
}

static bool read_hosts(struct deployment *self, const struct deployment *previous,
                       struct error *err)
{
    const struct settings *settings = self->generation->settings;
    bool same = previous && previous->generation->settings == settings;
    self->hosts =
        same ? hosts_file_ref(previous->hosts) : hosts_file_read(settings->dns_hosts_file, err);
    return self->hosts || FAIL_PREFIX(err, "dns.hosts_file");
}

struct deployment *deployment_new(const struct deployment_plan *plan, struct error *err)
{
    struct deployment *self = xcalloc(1, sizeof *self);
    self->generation = generation_ref(plan->generation);
    if (!make_contexts(self, plan->previous, err) || !read_hosts(self, plan->previous, err) ||
        !route_check_parent(&self->generation->settings->upstream_proxy, self->generation->snapshot,
                            err) ||
        (plan->listen && !open_listeners(self, plan->sockets, err))) {
        deployment_free(self);
        return NULL;
    }
    if (!plan->listen)
        keep_metrics_listeners(self, plan->sockets);
    self->limits = limits_of(self->generation->settings, plan->workers, self->listener_count);
    return self;
}

struct deployment *deployment_rehearse(const struct control_options *options,
                                       const struct deployment *sockets, struct error *err)
{
    struct deployment_plan plan = {
        .generation = control_preview(options, err), .sockets = sockets, .listen = sockets != NULL};
    if (!plan.generation)
        return NULL;
    plan.workers = plan.generation->settings->workers;
    struct deployment *deployment = deployment_new(&plan, err);
    generation_unref(plan.generation);
    return deployment;
}

void deployment_adopt(struct deployment *deployment, const struct endpoint *endpoint,
                      const struct gate *gate, int fd)
{
    add_listener(deployment, NULL, endpoint, gate);
    deployment->listeners[deployment->listener_count - 1]->fd = fd;
}

void deployment_free(struct deployment *deployment)
{
    if (!deployment)
        return;
    for (size_t i = 0; i < deployment->listener_count; i++) {
        struct listener *listener = deployment->listeners[i];
        if (--listener->deployments)
            continue;
        if (listener->fd >= 0)
            listener_unbind(&listener->endpoint, listener->fd);
        free(listener);
    }
    free(deployment->listeners);
    SSL_CTX_free(deployment->guest_tls);
    SSL_CTX_free(deployment->origin_tls);
    hosts_file_unref(deployment->hosts);
    generation_unref(deployment->generation);
    free(deployment);
}
