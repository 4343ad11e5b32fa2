/* Counts the connections to origins that a client's requests use. Of its requests that share one,
 * at least one `occupies` it, for as long as any is left. */
#include "proxyd/ingress/exchange_private.h"

static struct exchange *find_sharer(const struct client *client, const struct upstream *upstream)
{
    LIST_EACH (link, &client->sharers) {
        struct exchange *other = CONTAINER_OF(link, struct exchange, sharer);
        if (other->shared == upstream)
            return other;
    }
    return NULL;
}

bool exchange_occupy(struct exchange *self, const struct upstream *upstream, struct trouble *limit)
{
    bool sharable = upstream && upstream->codec->http2;
    if (!self->occupies && !(sharable && find_sharer(self->client, upstream))) {
        if (!client_take_upstream(self->client, limit))
            return false;
        self->occupies = true;
    }
    if (sharable) {
        self->shared = upstream;
        list_append(&self->client->sharers, &self->sharer);
    }
    return true;
}

void exchange_vacate(struct exchange *self)
{
    link_remove(&self->sharer);
    if (self->occupies) {
        struct exchange *heir = self->shared ? find_sharer(self->client, self->shared) : NULL;
        if (heir && !heir->occupies)
            heir->occupies = true;
        else
            client_give_upstream(self->client);
    }
    self->occupies = false;
    self->shared = NULL;
}
