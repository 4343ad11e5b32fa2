#include "proxyd/control/load.h"

#include <ifaddrs.h>
#include <stdlib.h>

#include "authorizer/snapshot.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "credstore/keyring.h"
#include "mitm-ca/ca.h"
#include "proxyd/control/bundle.h"
#include "proxyd/control/expiry.h"
#include "proxyd/control/geo_setup.h"
#include "proxyd/control/kit_store.h"
#include "proxyd/control/listeners.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/sandbox_store.h"
#include "proxyd/control/schema.h"
#include "proxyd/control/stored_config.h"
#include "rules/store.h"

static bool find_own_addresses(struct address **addresses, size_t *count, struct error *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return FAIL_ERRNO(err, "cannot list this machine's addresses, which the guard needs");
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        struct endpoint endpoint;
        if (!at->ifa_addr || !endpoint_from_sockaddr(at->ifa_addr, &endpoint))
            continue;
        *addresses = xgrow(*addresses, *count, sizeof **addresses);
        (*addresses)[(*count)++] = endpoint.address;
    }
    freeifaddrs(interfaces);
    return true;
}

static struct standing *list_standings(const struct sandbox_directory *sandboxes, size_t *count)
{
    struct standing *standings = xcalloc(sandbox_count(sandboxes), sizeof *standings);
    for (size_t i = 0; i < sandbox_count(sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(sandboxes, i);
        if (sandbox->observe || sandbox->profile[0])
            standings[(*count)++] =
                (struct standing){sandbox->name, sandbox->profile, sandbox->observe};
    }
    return standings;
}

static void govern(const struct generation *draft, struct snapshot_options *options)
{
    options->governance = draft->org->governance;
    options->stale_at = org_state_stale_at(draft);
    options->stale_reason = draft->org->document ? ORG_STALE_REASON : ORG_PENDING_REASON;
}

static bool derive_snapshot(const struct control *control, struct generation *draft,
                            const struct rule_changes *rules, struct error *err)
{
    AUTO_FREE struct address *own = NULL;
    size_t own_count = 0;
    if (!find_own_addresses(&own, &own_count, err))
        return false;
    size_t standing_count = 0;
    AUTO_FREE struct standing *standings = list_standings(draft->sandboxes, &standing_count);
    struct snapshot_options options = {
        .exempt = draft->settings->guard_exempt,
        .recheck_addresses = draft->settings->policy_recheck_addresses,
        .own_addresses = own,
        .own_address_count = own_count,
        .listeners = listeners_collect(draft),
        .geo = geo_setup_load(control, draft),
        .standings = standings,
        .standing_count = standing_count,
    };
    if (draft->org)
        govern(draft, &options);
    struct snapshot *previous = draft->snapshot;
    draft->snapshot = xcheck(snapshot_edit(previous, rules, &options));
    snapshot_unref(previous);
    geo_unref(options.geo);
    free(options.listeners.items);
    return true;
}

static bool load_snapshot(const struct control *control, sqlite3 *db, struct generation *draft,
                          struct error *err)
{
    AUTO_CHANGES struct rule_changes stored = {0};
    AUTO_CHANGES struct rule_changes lasting = {0};
    int64_t now = clock_wall();
    if (!rule_store_load(db, &stored, err))
        return false;
    for (size_t i = 0; i < stored.count; i++) {
        const struct rule *rule = stored.items[i].rule;
        if (!rule->expires || rule->expires > now || expiry_is_held(draft, rule->id))
            rule_changes_put(&lasting, rule);
    }
    return derive_snapshot(control, draft, &lasting, err);
}

static bool check_shared_listeners(const struct control *control, const struct generation *draft,
                                   struct error *err)
{
    const struct shared_listeners shared = listeners_shared(draft->settings);
    for (size_t key = 0; key < COUNT_OF(shared.keys); key++) {
        for (size_t i = 0; i < shared.keys[key].list->count; i++) {
            const struct endpoint *listener = &shared.keys[key].list->items[i];
            if (!listeners_check_sandboxes(draft->sandboxes, listener, err) ||
                !listeners_check_settings(draft->settings, listener, err) ||
                !listeners_check_control(control->socket_path, listener, err))
                return FAIL_PREFIX(err, "%s", shared.keys[key].name);
        }
    }
    return true;
}

static struct keyring *load_keyring(const struct control *control, sqlite3 *db, struct error *err)
{
    const struct keyring *previous = control->current ? control->current->keyring : NULL;
    json_auto_t *declarations = kit_store_declarations(db, NULL, err);
    return declarations ? keyring_build(db, control->home, declarations, previous, err) : NULL;
}

bool load_complete(const struct control *control, sqlite3 *db, struct generation *draft,
                   const struct rule_changes *rules, struct error *err)
{
    if (!draft->settings)
        draft->settings = stored_config_settings(control, NULL, err);
    if (!draft->settings || !org_state_settle(db, draft, err))
        return false;
    if (!draft->sandboxes)
        draft->sandboxes = sandbox_store_load(db, err);
    if (!draft->sandboxes || !check_shared_listeners(control, draft, err))
        return false;
    if (!draft->keyring)
        draft->keyring = load_keyring(control, db, err);
    if (!draft->keyring)
        return false;
    if (!draft->ca)
        draft->ca = ca_open(control->home, clock_wall(), draft->settings->ca_backdate, err);
    if (!draft->ca || !expiry_schedule(db, control->current, draft, err))
        return false;
    bool compiled = draft->snapshot ? derive_snapshot(control, draft, rules, err)
                                    : load_snapshot(control, db, draft, err);
    const struct snapshot *before = control->current ? control->current->snapshot : NULL;
    return compiled && geo_setup_check_rules(snapshot_geo(draft->snapshot), before, rules, err);
}

struct generation *load_generation(const struct control *control, sqlite3 *db, struct error *err)
{
    struct generation *generation = generation_new(NULL);
    if (schema_read_state(db, generation, err) &&
        load_complete(control, db, generation, NULL, err) &&
        (!control->daemon || bundle_check_extra_roots(generation->settings, err)))
        return generation;
    generation_unref(generation);
    return NULL;
}
