#include "proxyd/ingress/quota.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/random.h"

struct quota {
    struct table_entry entry;
    char uid[UUID_SIZE];
    size_t connections;
    atomic_size_t memory;
    int64_t second_ends; /* of the second in which `leaves` were minted */
    uint64_t leaves;
};

static struct quota *find_or_add(struct quotas *quotas, const char *uid)
{
    struct table_entry *entry = table_find(&quotas->by_uid, slice_of(uid));
    if (entry)
        return CONTAINER_OF(entry, struct quota, entry);
    struct quota *quota = calloc(1, sizeof *quota);
    if (quota && slice_to_string(slice_of(uid), quota->uid, sizeof quota->uid) &&
        table_add(&quotas->by_uid, &quota->entry, slice_of(quota->uid)))
        return quota;
    free(quota);
    return NULL;
}

/* Half of what the others leave: so several greedy sandboxes still leave room for a modest one. */
static enum quota_result find_room(const struct quota_limits *limits, size_t all, size_t own)
{
    if (all >= limits->connections)
        return QUOTA_ALL_FULL;
    size_t most = limits->sandbox_connections ? limits->sandbox_connections
                                              : max_size((limits->connections - all + own) / 2, 1);
    return own < most ? QUOTA_TAKEN : QUOTA_SANDBOX_FULL;
}

enum quota_result quota_take(struct quotas *quotas, const char *uid,
                             const struct quota_limits *limits, struct quota **quota)
{
    pthread_mutex_lock(&quotas->lock);
    struct quota *share = find_or_add(quotas, uid);
    struct quota *from = *quota;
    size_t all = quotas->connections - (from != NULL);
    enum quota_result result = !share          ? QUOTA_NO_MEMORY
                               : share == from ? QUOTA_TAKEN
                                               : find_room(limits, all, share->connections);
    if (result == QUOTA_TAKEN) {
        if (from)
            from->connections--;
        share->connections++;
        quotas->connections = all + 1;
        *quota = share;
    }
    pthread_mutex_unlock(&quotas->lock);
    return result;
}

void quota_give(struct quotas *quotas, struct quota *quota)
{
    if (!quota)
        return;
    pthread_mutex_lock(&quotas->lock);
    quota->connections--;
    quotas->connections--;
    pthread_mutex_unlock(&quotas->lock);
}

size_t quota_charge(struct quota *quota, size_t before, size_t after)
{
    return atomic_fetch_add(&quota->memory, after - before) + (after - before);
}

bool quota_take_leaf(struct quotas *quotas, struct quota *quota, uint64_t per_second, int64_t now)
{
    pthread_mutex_lock(&quotas->lock);
    if (now >= quota->second_ends) {
        quota->second_ends = now + SECOND;
        quota->leaves = 0;
    }
    bool allowed = quota->leaves < per_second;
    quota->leaves += allowed;
    pthread_mutex_unlock(&quotas->lock);
    return allowed;
}

size_t quotas_connections(struct quotas *quotas)
{
    pthread_mutex_lock(&quotas->lock);
    size_t connections = quotas->connections;
    pthread_mutex_unlock(&quotas->lock);
    return connections;
}

void quotas_sweep(struct quotas *quotas, int64_t now)
{
    pthread_mutex_lock(&quotas->lock);
    TABLE_EACH (entry, &quotas->by_uid) {
        struct quota *quota = CONTAINER_OF(entry, struct quota, entry);
        if (quota->connections == 0 && now >= quota->second_ends) {
            table_remove(&quotas->by_uid, entry);
            free(quota);
        }
    }
    pthread_mutex_unlock(&quotas->lock);
}

void quotas_free(struct quotas *quotas)
{
    quotas_sweep(quotas, INT64_MAX);
    table_free(&quotas->by_uid);
    pthread_mutex_destroy(&quotas->lock);
}
