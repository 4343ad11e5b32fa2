#include "proxyd/ingress/tab.h"

#include <stdlib.h>

#include "audit/fold.h"
#include "proxyd/ingress/ledger.h"

#define REPORT_DELAY (100 * MILLISECOND)

struct tab {
    struct table_entry entry;
    struct ingress *ingress;
    struct account *account;
    char uid[UUID_SIZE];
    char name[SANDBOX_NAME_SIZE];
    size_t unreported; /* bytes */
    struct deadline report;
    struct audit_batch first_folded; /* holds a record while this worker has the fold to close */
    struct deadline fold_ends;
};

static void report(struct deadline *deadline)
{
    struct tab *tab = CONTAINER_OF(deadline, struct tab, report);
    account_charge(tab->account, tab->unreported, tab->ingress->loop->now);
    tab->unreported = 0;
}

void tab_charge(struct tab *tab, size_t bytes)
{
    if (!tab || !bytes)
        return;
    if (!tab->unreported)
        deadline_set(&tab->report, REPORT_DELAY);
    tab->unreported += bytes;
}

static void close_fold(struct deadline *deadline)
{
    struct tab *tab = CONTAINER_OF(deadline, struct tab, fold_ends);
    struct ingress *ingress = tab->ingress;
    struct fold fold = account_close_fold(tab->account);
    tab_charge(tab, buf_len(&tab->first_folded.lines));
    audit_record_fold(&ingress->batch, &tab->first_folded, fold.count, fold.mixed);
    ingress->folded_in_batch += fold.count - 1;
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

static struct tab *add_tab(struct ingress *ingress, const struct sandbox *sandbox)
{
    struct tab *tab = calloc(1, sizeof *tab);
    if (!tab)
        return NULL;
    tab->ingress = ingress;
    tab->first_folded.writer = ingress->batch.writer;
    if (sandbox) {
        memcpy(tab->uid, sandbox->uid, sizeof tab->uid);
        memcpy(tab->name, sandbox->name, sizeof tab->name);
    }
    deadline_init(&tab->report, ingress->loop, report);
    deadline_init(&tab->fold_ends, ingress->loop, close_fold);
    tab->account = account_open(ingress->ledger, sandbox);
    if (tab->account && table_add(&ingress->tabs, &tab->entry, slice_of(tab->uid)))
        return tab;
    if (tab->account)
        account_close(tab->account);
    free(tab);
    return NULL;
}

static const char *uid_of(const struct sandbox *sandbox)
{
    return sandbox ? sandbox->uid : "";
}

struct tab *tab_find(struct ingress *ingress, const struct sandbox *sandbox)
{
    struct table_entry *entry = table_find(&ingress->tabs, slice_of(uid_of(sandbox)));
    return entry ? CONTAINER_OF(entry, struct tab, entry) : add_tab(ingress, sandbox);
}

struct tab *tab_of(struct client *client)
{
    /* Each request to the proxy may bring another sandbox's token. */
    const struct sandbox *sandbox = client->identified ? client->sandbox : NULL;
    if (!client->tab || strcmp(client->tab->uid, uid_of(sandbox)) != 0)
        client->tab = tab_find(client->ingress, sandbox);
    return client->tab;
}

bool tab_is_throttled(const struct tab *tab)
{
    return tab && account_is_throttled(tab->account);
}

static uint64_t likeness_of(const struct denied *denied)
{
    const struct slice parts[] = {denied->resource, denied->method, denied->path};
    uint64_t likeness = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        likeness = likeness * 31 + (parts[i].len ? table_hash(parts[i]) : 0);
    return likeness;
}

struct audit_batch *tab_deny(struct ingress *ingress, struct tab *tab,
                             const struct verdict *verdict, const struct denied *denied)
{
    if (!tab)
        return &ingress->batch;
    bool throttled = verdict->kind == DENY_THROTTLED || tab_is_throttled(tab);
    uint64_t per_second = throttled ? 0 : ingress->settings->audit_denials_per_second;
    enum denial_fate fate =
        account_deny(tab->account, likeness_of(denied), per_second, ingress->loop->now);
    if (fate == DENIAL_RECORDED)
        return &ingress->batch;
    loop_count(ingress->loop, COUNT_LIMIT_AUDIT_DENIALS);
    if (fate == DENIAL_FOLDED)
        return NULL;
    deadline_set(&tab->fold_ends, SECOND);
    return &tab->first_folded;
}

static void end_tab(struct tab *tab)
{
    if (tab->first_folded.count)
        close_fold(&tab->fold_ends);
    report(&tab->report);
    deadline_stop(&tab->fold_ends);
    deadline_stop(&tab->report);
    account_close(tab->account);
    table_remove(&tab->ingress->tabs, &tab->entry);
    free(tab);
}

void tabs_review(struct ingress *ingress)
{
    LIST_EACH (link, &ingress->clients)
        CONTAINER_OF(link, struct client, link)->tab = NULL;
    TABLE_EACH (entry, &ingress->tabs) {
        struct tab *tab = CONTAINER_OF(entry, struct tab, entry);
        const struct sandbox *sandbox = sandbox_find(ingress->generation->sandboxes, tab->name);
        if (strcmp(uid_of(sandbox), tab->uid) != 0)
            end_tab(tab);
    }
    loop_settle(ingress->loop);
}

void tabs_close(struct ingress *ingress)
{
    TABLE_EACH (entry, &ingress->tabs)
        end_tab(CONTAINER_OF(entry, struct tab, entry));
    table_free(&ingress->tabs);
    loop_settle(ingress->loop);
}
