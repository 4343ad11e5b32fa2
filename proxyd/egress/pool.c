#include "proxyd/egress/pool.h"

#include <stdlib.h>

enum {
    MOST_UNUSED_ORIGINS = 512,
};

static struct slice make_key(const char *sandbox_uid, const struct destination *destination,
                             struct route route, char *key)
{
    memcpy(key, sandbox_uid, UUID_SIZE);
    key[UUID_SIZE] = (char)(route.tls | route.http2 << 1 | route.websocket << 2);
    return (struct slice){key,
                          UUID_SIZE + 1 + destination_format(destination, key + UUID_SIZE + 1).len};
}

static struct origin *add_origin(struct egress *egress, struct slice key, const char *sandbox)
{
    size_t name_size = strlen(sandbox) + 1;
    struct origin *origin = calloc(1, sizeof *origin + name_size);
    if (!origin)
        return NULL;
    origin->egress = egress;
    memcpy(origin->sandbox, sandbox, name_size);
    memcpy(origin->key, key.ptr, key.len);
    if (table_add(&egress->origins, &origin->entry, (struct slice){origin->key, key.len}))
        return origin;
    free(origin);
    return NULL;
}

void origin_retain(struct origin *origin)
{
    origin->egress->unused_count -= link_is_listed(&origin->unused);
    link_remove(&origin->unused);
    origin->users++;
}

struct origin *origin_acquire(struct egress *egress, const char *sandbox, const char *sandbox_uid,
                              const struct destination *destination, struct route route)
{
    char key_text[sizeof((struct origin *)NULL)->key];
    struct slice key = make_key(sandbox_uid, destination, route, key_text);
    struct table_entry *entry = table_find(&egress->origins, key);
    struct origin *origin =
        entry ? CONTAINER_OF(entry, struct origin, entry) : add_origin(egress, key, sandbox);
    if (!origin)
        return NULL;
    if (!entry) {
        origin->destination = *destination;
        origin->route = route;
    }
    origin_retain(origin);
    return origin;
}

static void free_origin(struct origin *origin)
{
    if (!origin->retired)
        table_remove(&origin->egress->origins, &origin->entry);
    SSL_SESSION_free(origin->session);
    free(origin);
}

void origin_release(struct origin *origin)
{
    if (!origin || --origin->users)
        return;
    struct egress *egress = origin->egress;
    if (origin->retired || !(origin->session || origin->shunned_http1)) {
        free_origin(origin);
        return;
    }
    list_append(&egress->unused_origins, &origin->unused);
    if (egress->unused_count < MOST_UNUSED_ORIGINS)
        egress->unused_count++;
    else
        free_origin(CONTAINER_OF(list_pop(&egress->unused_origins), struct origin, unused));
}

void upstream_join(struct upstream *upstream, const struct upstream_codec *codec,
                   struct origin *origin, const struct address *address)
{
    *upstream = (struct upstream){.codec = codec, .origin = origin, .address = *address};
    list_append(&origin->egress->upstreams, &upstream->link);
    origin->egress->upstream_count++;
    origin_retain(origin);
}

void upstream_update(struct upstream *upstream, bool available, bool idle)
{
    struct egress *egress = upstream->origin->egress;
    link_remove(&upstream->available);
    if (available)
        list_append(&upstream->origin->available, &upstream->available);
    if (idle == link_is_listed(&upstream->idle))
        return;
    if (!idle) {
        link_remove(&upstream->idle);
        egress->idle_count--;
        return;
    }
    if (egress->idle_count == MOST_IDLE_PER_WORKER) {
        struct upstream *oldest = CONTAINER_OF(list_first(&egress->idle), struct upstream, idle);
        oldest->codec->retire(oldest);
    }
    upstream->idle_since = egress->loop->now;
    list_append(&egress->idle, &upstream->idle);
    egress->idle_count++;
}

void upstream_leave(struct upstream *upstream)
{
    upstream_update(upstream, false, false);
    link_remove(&upstream->link);
    upstream->origin->egress->upstream_count--;
    origin_release(upstream->origin);
    upstream->origin = NULL;
}

struct upstream *origin_find_upstream(const struct origin *origin, int64_t longest_idle)
{
    struct link *newest = list_last(&origin->available);
    if (!newest || origin->retired)
        return NULL;
    struct upstream *upstream = CONTAINER_OF(newest, struct upstream, available);
    bool stale = link_is_listed(&upstream->idle) &&
                 origin->egress->loop->now - upstream->idle_since >= longest_idle;
    return stale ? NULL : upstream;
}

static void retire_origins(struct egress *egress, pool_filter *keep, void *context)
{
    TABLE_EACH (entry, &egress->origins) {
        struct origin *origin = CONTAINER_OF(entry, struct origin, entry);
        if (keep(context, origin, NULL))
            continue;
        origin_retain(origin);
        table_remove(&egress->origins, entry);
        origin->retired = true;
        origin_release(origin);
    }
}

void pool_review(struct egress *egress, pool_filter *keep, void *context)
{
    /* Closing one can close others, so those to go are first set apart. */
    struct list rejected = {0};
    LIST_EACH (link, &egress->upstreams) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, link);
        if (!keep(context, upstream->origin, &upstream->address))
            list_append(&rejected, link);
    }
    retire_origins(egress, keep, context);
    for (struct link *link; (link = list_pop(&rejected));) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, link);
        upstream->codec->close(upstream);
    }
}

static bool keep_nothing(void *context, const struct origin *origin, const struct address *address)
{
    (void)context, (void)origin, (void)address;
    return false;
}

void pool_retire(struct egress *egress)
{
    retire_origins(egress, keep_nothing, NULL);
    LIST_EACH (link, &egress->upstreams) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, link);
        upstream->codec->retire(upstream);
    }
}

void pool_close(struct egress *egress)
{
    pool_review(egress, keep_nothing, NULL);
    table_free(&egress->origins);
}
