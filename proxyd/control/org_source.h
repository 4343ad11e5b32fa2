/* Where an organisation's document comes from. Each kind of org.source is a row in org_source.c. */
#pragma once

#include <stdatomic.h>

#include "common/settings.h"

#define ORG_VERSION_SIZE 256

struct org_feed;

struct org_fetch {
    const struct settings *settings;
    const char *known_version;    /* of the document that we hold, or NULL */
    const atomic_bool *cancelled; /* another thread may set it */
    struct org_feed *feed;        /* of this source, which the fetch makes live; or NULL */

    bool unchanged; /* the source still has `known_version`, and sent nothing */
    struct buf received;
    char version[ORG_VERSION_SIZE]; /* such as an ETag; empty if the source has none */
};

/* Blocks, for a bounded time. The caller frees `received`, whatever the result. */
MUST_CHECK bool org_source_fetch(struct org_fetch *fetch, struct error *err);

/* False if org.source is remote and there is no org.key to verify it. */
MUST_CHECK bool org_source_check_key(const struct settings *settings, struct error *err);

/* A source that tells of its changes, as etcd does. For one thread. NULL for a source that can only
 * be polled. */
struct org_feed *org_feed_new(const struct settings *settings, const atomic_bool *cancelled);

/* Both take NULL. */
void org_feed_free(struct org_feed *feed);
bool org_feed_is_live(const struct org_feed *feed);

enum org_news {
    ORG_NEWS_NONE,
    ORG_NEWS_CHANGE,
    ORG_NEWS_LOSS, /* the feed is no longer live */
};

/* Waits on a live feed until that monotonic time, or for some seconds more if it is due a probe. */
enum org_news org_feed_await(struct org_feed *feed, int64_t until);

/* org_etcd.c, which also has the feed, and org_https.c */
MUST_CHECK bool org_etcd_fetch(struct org_fetch *fetch, struct error *err);
MUST_CHECK bool org_https_fetch(struct org_fetch *fetch, struct error *err);
