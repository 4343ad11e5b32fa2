#include "proxyd/ingress/budget.h"

#include "common/block.h"
#include "proxyd/ingress/exchange.h"
#include "proxyd/ingress/recorder.h"

#define LONGEST_STEP (8 * MIB)
#define LIGHT (16 * KIB) /* a client that holds less is bounded by the limits on connections */

static void charge(struct client *client, size_t bytes)
{
    if (bytes != client->charged)
        quota_charge(client->quota, client->charged, bytes);
    client->charged = bytes;
}

void budget_release(struct client *client)
{
    charge(client, 0);
}

static void weigh(struct ingress *ingress)
{
    LIST_EACH (link, &ingress->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        struct phase *phase = client->phase;
        client->weight = (client->channel ? channel_weight(client->channel) : 0) +
                         (phase->events->weigh ? phase->events->weigh(phase) : 0);
    }
    exchanges_weigh(ingress);
    LIST_EACH (link, &ingress->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        charge(client, client->weight < LIGHT || client->stands_in ? 0 : client->weight);
    }
}

/* The oldest go first. */
static void shed(struct ingress *ingress)
{
    LIST_EACH (link, &ingress->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (!client->charged)
            continue;
        if (quota_charge(client->quota, 0, 0) <= ingress->settings->limits_sandbox_memory) {
            deadline_set(&ingress->budget.again, SECOND);
            continue;
        }
        loop_count(ingress->loop, COUNT_LIMIT_SANDBOX_MEMORY);
        record_denial(client, DENY_ERROR, "this sandbox has reached limits.sandbox_memory");
        client_reset(client);
    }
}

static void enforce(struct ingress *ingress)
{
    weigh(ingress);
    shed(ingress);
    ingress->budget.lowest = block_balance();
}

static void on_again(struct deadline *deadline)
{
    enforce(CONTAINER_OF(deadline, struct ingress, budget.again));
}

static void on_turn_end(struct ev_loop *ev, ev_prepare *watcher, int events)
{
    (void)ev, (void)events;
    struct ingress *ingress = CONTAINER_OF(watcher, struct ingress, budget.turn_end);
    int64_t growth = block_balance() - ingress->budget.lowest;
    if (growth <= 0) {
        ingress->budget.lowest += growth;
    } else if (list_first(&ingress->clients) &&
               (size_t)growth >
                   min_size(ingress->settings->limits_sandbox_memory / 16, LONGEST_STEP)) {
        enforce(ingress);
        loop_settle(ingress->loop);
    }
}

void budget_open(struct ingress *ingress)
{
    struct budget *budget = &ingress->budget;
    deadline_init(&budget->again, ingress->loop, on_again);
    ev_prepare_init(&budget->turn_end, on_turn_end);
    ev_set_priority(&budget->turn_end, EV_MINPRI); /* after the turn's output has gone */
    ev_prepare_start(ingress->loop->ev, &budget->turn_end);
}

void budget_close(struct ingress *ingress)
{
    deadline_stop(&ingress->budget.again);
    ev_prepare_stop(ingress->loop->ev, &ingress->budget.turn_end);
}
