#include "proxyd/ingress/ingress.h"

#include "mitm-ca/leaf.h"
#include "proxyd/egress/pool.h"
#include "proxyd/ingress/exchange.h"
#include "proxyd/ingress/tab.h"

enum identity ingress_identify(const struct ingress *ingress, const struct gate *gate,
                               const struct address *source, struct slice token,
                               const struct sandbox **sandbox)
{
    const struct sandbox_directory *sandboxes = ingress->generation->sandboxes;
    if (gate->vouched) {
        *sandbox = sandbox_find(sandboxes, gate->owner);
        return *sandbox ? IDENTITY_KNOWN : IDENTITY_REFUSED;
    }
    const struct arrival arrival = {gate->owner[0] ? gate->owner : NULL, source, token,
                                    .passwordless = gate->kind != LISTEN_PROXY};
    return sandbox_identify(sandboxes, &arrival, ingress->settings->listen_anonymous, sandbox);
}

static bool upstream_may_stay(void *context, const struct origin *origin,
                              const struct address *address)
{
    const struct generation *generation = context;
    const struct sandbox *sandbox = sandbox_find(generation->sandboxes, origin->sandbox);
    const struct question question = {origin->sandbox, &origin->destination, PROTOCOL_TCP,
                                      clock_wall()};
    if (!sandbox || strcmp(sandbox->uid, origin->key) != 0)
        return false;
    return !address || judge_address(generation, &question, address).allowed;
}

void ingress_review(struct ingress *ingress, const struct generation *previous)
{
    /* First, so that no client still points at a sandbox of the previous generation. */
    LIST_EACH (link, &ingress->clients)
        client_review_identity(CONTAINER_OF(link, struct client, link));
    LIST_EACH (link, &ingress->clients)
        client_review(CONTAINER_OF(link, struct client, link));
    exchanges_review(ingress, ingress->generation->keyring != previous->keyring);
    pool_review(ingress->egress, upstream_may_stay, (void *)ingress->generation);
    meters_review(ingress);
    loop_settle(ingress->loop);
    tabs_review(ingress);
}

void ingress_drain(struct ingress *ingress)
{
    ingress->draining = true;
    ingress->drain_ends = ingress->loop->now + ingress->settings->timeouts_drain;
    LIST_EACH (link, &ingress->clients)
        client_wind_down(CONTAINER_OF(link, struct client, link));
}

void ingress_close(struct ingress *ingress)
{
    static const struct trouble overdue = {
        .kind = TROUBLE_TERMINATED, .cause = "the proxy was stopping, and timeouts.drain passed"};
    if (ingress->draining && clock_monotonic() >= ingress->drain_ends)
        ingress->cut = &overdue;
    LIST_EACH (link, &ingress->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        client->meter.end = "shutdown";
        client_reset(client);
    }
    budget_close(ingress);
    meters_close(ingress);
    loop_settle(ingress->loop);
    tabs_close(ingress);
    pipes_close(&ingress->pipes);
    audit_batch_free(&ingress->batch);
    leaf_cache_free(ingress->leaves);
}
