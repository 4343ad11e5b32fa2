/* The document as a key of etcd. A watch brings each new value, but only a linearizable read
 * confirms one: a member that is frozen or cut off is as quiet as a key that nobody writes. */
#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/base64.h"
#include "common/clock.h"
#include "common/digest.h"
#include "common/log.h"
#include "common/random.h"
#include "proxyd/control/etcd.h"
#include "proxyd/control/org_source.h"

#define PROBE_LEAST (15 * SECOND)
#define PROBE_MOST (25 * SECOND)
#define LAG_LIMIT (30 * SECOND) /* of the watch behind a read, as a large value takes a while */

struct org_feed {
    struct etcd etcd; /* has a member in use while it is watching */
    struct etcd_entry entry;
    int64_t probe_at;
};

struct org_feed *org_feed_new(const struct settings *settings, const atomic_bool *cancelled)
{
    struct error not_etcd;
    struct org_feed *feed = xcalloc(1, sizeof *feed);
    if (etcd_open(&feed->etcd, settings->org_source, cancelled, &not_etcd))
        return feed;
    org_feed_free(feed);
    return NULL;
}

void org_feed_free(struct org_feed *feed)
{
    if (!feed)
        return;
    etcd_close(&feed->etcd);
    buf_free(&feed->entry.value);
    free(feed);
}

bool org_feed_is_live(const struct org_feed *feed)
{
    return feed && feed->etcd.gateway;
}

static void put_off_probe(struct org_feed *feed)
{
    feed->probe_at = clock_monotonic() + random_between(PROBE_LEAST, PROBE_MOST);
}

static bool read_whole(struct etcd *etcd, void *entry, struct error *err)
{
    return etcd_read(etcd, true, entry, err);
}

/* The value is read afresh with each watch: a restored cluster gives old revisions new meanings. */
static bool subscribe(struct etcd *etcd, void *context, struct error *err)
{
    struct org_feed *feed = context;
    put_off_probe(feed);
    return etcd_watch(etcd, err) && read_whole(etcd, &feed->entry, err);
}

/* Brings the entry up to what the majority holds, without having the value sent again. */
static bool confirm(struct org_feed *feed, struct error *err)
{
    struct etcd_entry *entry = &feed->entry;
    struct etcd_entry latest = {0};
    bool ok = etcd_read(&feed->etcd, false, &latest, err);
    buf_free(&latest.value);
    if (!ok)
        return false;
    if (latest.as_of < entry->as_of)
        return FAIL(err, ERROR_UNAVAILABLE, "its revision has gone back");
    const int64_t until = clock_monotonic() + LAG_LIMIT;
    while (entry->modified != latest.modified && entry->as_of <= latest.as_of) {
        if (clock_monotonic() >= until)
            return FAIL(err, ERROR_UNAVAILABLE, "the watch has missed a change");
        if (!etcd_follow(&feed->etcd, until, entry, err))
            return false;
    }
    put_off_probe(feed);
    return true;
}

static void give_up_member(struct org_feed *feed, const struct error *cause)
{
    struct etcd *etcd = &feed->etcd;
    if (!atomic_load(etcd->cancelled))
        log_warning("leaving etcd's member %.*s: %s", SLICE_ARG(etcd->url.members[etcd->member]),
                    cause->message);
    etcd_leave_member(etcd);
}

enum org_news org_feed_await(struct org_feed *feed, int64_t until)
{
    struct error err;
    const int64_t before = feed->entry.as_of;
    if (clock_monotonic() >= feed->probe_at ? confirm(feed, &err)
                                            : etcd_follow(&feed->etcd, until, &feed->entry, &err))
        return feed->entry.as_of == before ? ORG_NEWS_NONE : ORG_NEWS_CHANGE;
    give_up_member(feed, &err);
    return ORG_NEWS_LOSS;
}

static bool update(struct org_feed *feed, const struct settings *settings, struct error *err)
{
    if (org_feed_is_live(feed)) {
        if (confirm(feed, err))
            return true;
        give_up_member(feed, err);
    }
    return etcd_try_members(&feed->etcd, settings, subscribe, feed, err);
}

/* The version is the value's digest rather than its revision, which a restore may use again. */
static bool deliver(const struct etcd_entry *entry, struct org_fetch *fetch, struct error *err)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    AUTO_BUF struct buf version = {0};
    if (!entry->modified)
        return FAIL(err, ERROR_NOT_FOUND,
                    "etcd has no such key; `policyctl org publish` writes it");
    if (!digest_sha256(buf_slice(&entry->value), digest))
        return FAIL(err, ERROR_INTERNAL, "no memory to hash the value");
    base64_encode(&version, (struct slice){(const char *)digest, sizeof digest});
    (void)snprintf(fetch->version, sizeof fetch->version, "%s", buf_string(&version));
    fetch->unchanged = fetch->known_version && strcmp(fetch->known_version, fetch->version) == 0;
    if (!fetch->unchanged)
        buf_append(&fetch->received, buf_slice(&entry->value));
    return true;
}

static bool fetch_once(struct org_fetch *fetch, struct error *err)
{
    struct etcd etcd;
    struct etcd_entry entry = {0};
    bool ok = etcd_open(&etcd, fetch->settings->org_source, fetch->cancelled, err) &&
              etcd_try_members(&etcd, fetch->settings, read_whole, &entry, err) &&
              deliver(&entry, fetch, err);
    buf_free(&entry.value);
    etcd_close(&etcd);
    return ok;
}

bool org_etcd_fetch(struct org_fetch *fetch, struct error *err)
{
    struct org_feed *feed = fetch->feed;
    bool ok = feed ? update(feed, fetch->settings, err) && deliver(&feed->entry, fetch, err)
                   : fetch_once(fetch, err);
    return ok || FAIL_PREFIX(err, "%s", fetch->settings->org_source);
}
