#include <openssl/err.h>
#include <stdlib.h>

#include "common/table.h"
#include "mitm-ca/internal.h"
#include "mitm-ca/leaf.h"

#define BUSY_USES 16

struct leaf_cache {
    struct ca *ca;
    struct table leaves;
    size_t capacity;
};

struct cached_leaf {
    struct table_entry entry;
    X509 *leaf;
    int64_t not_before; /* matters once the clock has been set back */
    int64_t renew_at;
    uint64_t uses;
    char name[];
};

static struct cached_leaf *cached_leaf_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct cached_leaf, entry) : NULL;
}

static void drop(struct leaf_cache *cache, struct table_entry *entry)
{
    struct cached_leaf *cached = cached_leaf_of(entry);
    if (!cached)
        return;
    table_remove(&cache->leaves, entry);
    X509_free(cached->leaf);
    free(cached);
}

struct leaf_cache *leaf_cache_new(struct ca *ca, size_t capacity)
{
    struct leaf_cache *cache = calloc(1, sizeof *cache);
    if (cache) {
        cache->ca = ca_ref(ca);
        cache->capacity = capacity;
    }
    return cache;
}

void leaf_cache_free(struct leaf_cache *cache)
{
    if (!cache)
        return;
    while (cache->leaves.count)
        drop(cache, table_oldest(&cache->leaves));
    table_free(&cache->leaves);
    ca_unref(cache->ca);
    free(cache);
}

/* OpenSSL encodes a certificate that it built for each handshake anew, and keeps the bytes of one
 * that it parsed. Parsing costs far more than one encoding, so only a busy leaf gets it. */
static void keep_encoding(struct cached_leaf *cached)
{
    X509 *parsed = X509_dup(cached->leaf);
    if (!parsed) {
        ERR_clear_error();
        return;
    }
    X509_free(cached->leaf);
    cached->leaf = parsed;
}

X509 *leaf_cache_find(struct leaf_cache *cache, const char *name, int64_t now)
{
    struct cached_leaf *cached = cached_leaf_of(table_find(&cache->leaves, slice_of(name)));
    if (!cached || now < cached->not_before || now >= cached->renew_at)
        return NULL;
    table_touch(&cache->leaves, &cached->entry);
    if (++cached->uses == BUSY_USES)
        keep_encoding(cached);
    return cached->leaf;
}

static bool keep(struct leaf_cache *cache, const char *name, X509 *leaf, int64_t now)
{
    struct validity validity;
    if (!certificate_validity(leaf, &validity))
        return false;
    size_t length = strlen(name);
    struct cached_leaf *cached = calloc(1, sizeof *cached + length + 1);
    if (!cached)
        return false;
    cached->leaf = leaf;
    cached->not_before = validity.not_before;
    /* Halfway, so that a guest whose clock runs ahead never meets an expired leaf. */
    cached->renew_at = now + (validity.not_after - now) / 2;
    memcpy(cached->name, name, length + 1);
    if (table_add(&cache->leaves, &cached->entry, (struct slice){cached->name, length}))
        return true;
    free(cached);
    return false;
}

X509 *leaf_cache_mint(struct leaf_cache *cache, const char *name, int64_t now, int64_t backdate,
                      struct error *err)
{
    X509 *leaf = leaf_mint(cache->ca, name, now, backdate, err);
    if (!leaf)
        return NULL;
    drop(cache, table_find(&cache->leaves, slice_of(name)));
    if (cache->leaves.count >= cache->capacity)
        drop(cache, table_oldest(&cache->leaves));
    if (keep(cache, name, leaf, now))
        return leaf;
    X509_free(leaf);
    error_set(err, ERROR_INTERNAL, "no memory to keep a certificate");
    return NULL;
}
