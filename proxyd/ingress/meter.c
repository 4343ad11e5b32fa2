#include "proxyd/ingress/meter.h"

#include "proxyd/ingress/recorder.h"
#include "rules/rule.h"

static struct client *client_of(struct link *unreported)
{
    return CONTAINER_OF(unreported, struct client, meter.unreported);
}

static void report(struct client *client, const char *end, const struct trouble *trouble)
{
    struct meter *meter = &client->meter;
    const struct verdict verdict = {
        .allowed = true, .inspect = !meter->tunnel, .rule = meter->rule};
    struct ruling ruling = ruling_on(client, &client->destination, verdict);
    ruling.address = meter->has_address ? &meter->address : NULL;
    const struct audit_traffic traffic = {
        .bytes_sent = meter->sent,
        .bytes_received = meter->received,
        .requests = meter->requests,
        .duration = client->ingress->loop->now - meter->started,
        .end = end,
        .error = trouble ? trouble_name(trouble) : NULL,
        .cause = trouble ? trouble->cause : NULL,
    };
    record_traffic(client, &ruling, &traffic);
    meter->sent = meter->received = meter->requests = 0;
    link_remove(&meter->unreported);
}

static void report_due(struct deadline *deadline)
{
    struct ingress *ingress = CONTAINER_OF(deadline, struct ingress, meters.next_report);
    int64_t interval = ingress->settings->audit_progress_interval;
    LIST_EACH (link, &ingress->meters.unreported) {
        struct client *client = client_of(link);
        int64_t wait = client->meter.unreported_since + interval - ingress->loop->now;
        if (wait > 0) {
            deadline_set(deadline, wait);
            return;
        }
        report(client, "open", NULL);
    }
}

void meters_open(struct ingress *ingress)
{
    deadline_init(&ingress->meters.next_report, ingress->loop, report_due);
}

void meters_review(struct ingress *ingress)
{
    deadline_stop(&ingress->meters.next_report);
    report_due(&ingress->meters.next_report);
}

void meters_close(struct ingress *ingress)
{
    deadline_stop(&ingress->meters.next_report);
}

static void set_rule(struct meter *meter, const struct rule *rule)
{
    rule_unref(meter->rule);
    meter->rule = rule ? rule_ref(rule) : NULL;
}

void meter_start(struct client *client, const struct ruling *ruling)
{
    struct meter *meter = &client->meter;
    if (!meter->started)
        meter->started = client->ingress->loop->now;
    set_rule(meter, ruling->verdict.rule);
    meter->end = NULL;
    meter->tunnel = !ruling->verdict.inspect;
    meter->has_address = ruling->address != NULL;
    if (ruling->address)
        meter->address = *ruling->address;
}

void meter_copy(struct client *stand_in, const struct client *guest)
{
    if (stand_in->recorded != RECORDED_ALLOW)
        return;
    stand_in->meter.started = stand_in->ingress->loop->now;
    set_rule(&stand_in->meter, guest->meter.rule);
}

void meter_count(struct client *client, uint64_t sent, uint64_t received)
{
    struct ingress *ingress = client->ingress;
    struct meter *meter = &client->meter;
    meter->sent += sent;
    meter->received += received;
    ingress->loop->counters[COUNT_BYTES_SENT] += sent;
    ingress->loop->counters[COUNT_BYTES_RECEIVED] += received;
    if (link_is_listed(&meter->unreported) || !meter->started)
        return;
    meter->unreported_since = ingress->loop->now;
    if (!ingress->meters.next_report.due)
        deadline_set(&ingress->meters.next_report, ingress->settings->audit_progress_interval);
    list_append(&ingress->meters.unreported, &meter->unreported);
}

void meter_stop(struct client *client, const char *end, const struct trouble *trouble)
{
    struct meter *meter = &client->meter;
    if (meter->started)
        report(client, meter->end ? meter->end : end, trouble);
    rule_unref(meter->rule);
    *meter = (struct meter){0};
}
