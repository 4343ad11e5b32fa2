#include "proxyd/ingress/recorder.h"

#include "authorizer/snapshot.h"
#include "common/text.h"
#include "proxyd/ingress/ledger.h"
#include "proxyd/ingress/pending.h"
#include "proxyd/ingress/tab.h"
#include "proxyd/ingress/tally.h"

static struct trouble cannot_write(void)
{
    return trouble_of(TROUBLE_INTERNAL, "the audit record cannot be written");
}

static bool lets_unrecorded_pass(const struct ingress *ingress)
{
    return ingress->settings->audit_on_failure.index == AUDIT_FAILURE_COUNT;
}

/* False if what the batch allows must not go on. */
static bool write_batch(struct ingress *ingress)
{
    uint64_t records = ingress->batch.count + ingress->folded_in_batch;
    ingress->folded_in_batch = 0;
    if (audit_batch_flush(&ingress->batch))
        return true;
    loop_count(ingress->loop, COUNT_AUDIT_FAILURES);
    ledger_note_loss(ingress->ledger, records);
    return lets_unrecorded_pass(ingress);
}

static void flush(struct task *task)
{
    struct ingress *ingress = CONTAINER_OF(task, struct ingress, flush);
    bool proceed = write_batch(ingress);
    struct trouble trouble;
    if (!proceed)
        trouble = cannot_write();
    /* A callback may record and wait again, and must then wait for the next flush. */
    struct list waiting = {0};
    LIST_EACH (link, &ingress->awaiting_flush)
        list_append(&waiting, link);
    for (struct link *link; (link = list_pop(&waiting));) {
        struct receipt *receipt = CONTAINER_OF(link, struct receipt, link);
        receipt->done(receipt, proceed ? NULL : &trouble);
    }
}

void recorder_open(struct ingress *ingress, struct audit_writer *writer)
{
    ingress->batch.writer = writer;
    ingress->flush.run = flush;
}

void recorder_await(struct ingress *ingress, struct receipt *receipt)
{
    list_append(&ingress->awaiting_flush, &receipt->link);
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

void recorder_commit(struct ingress *ingress, struct tab *tab, size_t mark)
{
    tab_charge(tab, recorder_mark(ingress) - mark);
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

bool recorder_is_shut(const struct ingress *ingress)
{
    return ledger_is_full(ingress->ledger) && !lets_unrecorded_pass(ingress);
}

bool recorder_refuses(struct client *client)
{
    return recorder_is_shut(client->ingress) || tab_is_throttled(tab_of(client));
}

struct trouble record_refusal(struct client *client, const struct destination *destination,
                              const struct http_question *request)
{
    if (!tab_is_throttled(tab_of(client))) {
        loop_count(client->ingress->loop, COUNT_LIMIT_AUDIT_FULL);
        return cannot_write();
    }
    struct ruling ruling = ruling_on(client, destination, (struct verdict){.kind = DENY_THROTTLED});
    ruling.request = request;
    loop_count(client->ingress->loop, COUNT_LIMIT_AUDIT_RESERVE);
    record_ruling(client, &ruling, NULL);
    return trouble_of(TROUBLE_INTERNAL, "%s", verdict_reason(&ruling.verdict));
}

struct ruling ruling_on(const struct client *client, const struct destination *destination,
                        struct verdict verdict)
{
    return (struct ruling){
        .generation = client->ingress->generation,
        .verdict = verdict,
        .sandbox = client->identified ? client->sandbox->name : NULL,
        .destination = destination,
    };
}

void recorder_tally(struct ingress *ingress, const struct audit_subject *subject,
                    const struct verdict *verdict, const char *host)
{
    const char *rule = verdict_rule(verdict);
    const struct log_row row = {
        .sandbox_uid = subject->sandbox_uid,
        .host = host,
        .proxy_type = subject->proxy_type,
        .rule = rule ? rule : "",
        .reason = verdict_reason(verdict),
        .allowed = verdict->allowed,
        .last_seen = subject->time,
        .address = verdict->allowed ? NULL : subject->address,
    };
    if (!tally_count(&ingress->tally, &row))
        loop_count(ingress->loop, COUNT_LIMIT_TALLY);
}

/* `policyctl log` counts connections and denials, so an allowed request costs it nothing. */
static void count(struct ingress *ingress, const struct audit_subject *subject,
                  const struct ruling *ruling)
{
    const struct verdict *verdict = &ruling->verdict;
    measure_decision(&ingress->loop->measures,
                     ruling->request ? DECIDED_REQUEST : DECIDED_CONNECTION, verdict);
    if (!verdict->allowed)
        loop_count(ingress->loop, COUNT_DENIALS);
    if (!subject->sandbox || !subject->resource.len ||
        (verdict->allowed && !verdict->observed && ruling->request))
        return;
    char shown[DESTINATION_TEXT_SIZE];
    recorder_tally(ingress, subject, verdict,
                   ruling->destination ? subject->resource.ptr
                                       : text_escape(subject->resource, shown, sizeof shown));
}

static struct audit_request request_of(const struct ruling *ruling,
                                       const struct injection *injection)
{
    return (struct audit_request){
        .method = ruling->request->method,
        .host = host_text(&ruling->destination->host),
        .port = ruling->destination->port,
        .target = ruling->request->target,
        .injection = injection,
    };
}

static struct audit_subject subject_of(const struct client *client, const struct ruling *ruling,
                                       char resource[DESTINATION_TEXT_SIZE])
{
    bool tunnel = ruling->verdict.allowed && !ruling->verdict.inspect && !ruling->request;
    return (struct audit_subject){
        .time = clock_wall(),
        .sandbox = client->identified ? client->sandbox->name : NULL,
        .sandbox_uid = client->identified ? client->sandbox->uid : NULL,
        .source = client->has_source ? &client->source : NULL,
        .connection_id = client->id,
        .proxy_type = client->gate.kind == LISTEN_TRANSPARENT ? "transparent"
                      : tunnel                                ? "forward-bypass"
                                                              : "forward",
        .policy_revision = client->ingress->generation->revision,
        .resource = ruling->destination ? destination_format(ruling->destination, resource)
                                        : ruling->target,
        .address = ruling_address(ruling),
        .geo = snapshot_geo(client->ingress->generation->snapshot),
    };
}

/* NULL if a fold has counted it. What observe mode lets through is `allowed`, so is never folded.
 */
static struct audit_batch *batch_for(struct client *client, const struct ruling *ruling,
                                     struct slice resource)
{
    if (ruling->verdict.allowed)
        return &client->ingress->batch;
    struct denied denied = {.resource = resource};
    if (ruling->request) {
        struct slice target = ruling->request->target;
        denied.method = ruling->request->method;
        denied.path = slice_head(target, min_size(target.len, slice_find(target, SLICE("?"))));
    }
    return tab_deny(client->ingress, tab_of(client), &ruling->verdict, &denied);
}

void record_ruling(struct client *client, const struct ruling *ruling,
                   const struct injection *injection)
{
    struct ingress *ingress = client->ingress;
    char resource[DESTINATION_TEXT_SIZE];
    struct approval_draft draft;
    struct audit_subject subject = subject_of(client, ruling, resource);
    if (client->bound && !ruling->request && !ruling->verdict.allowed)
        client->meter.end = "denied";
    subject.approval_id = pending_note(ingress, ruling, &draft);
    size_t mark = recorder_mark(ingress);
    struct audit_batch *batch = batch_for(client, ruling, subject.resource);
    if (batch && ruling->request) {
        const struct audit_request request = request_of(ruling, injection);
        audit_record_request(batch, &subject, &ruling->verdict, &request);
    } else if (batch) {
        audit_record_connection(batch, &subject, &ruling->verdict);
    }
    count(ingress, &subject, ruling);
    recorder_commit(ingress, tab_of(client), mark);
}

void record_result(struct client *client, const struct ruling *ruling,
                   const struct audit_result *result)
{
    struct ingress *ingress = client->ingress;
    char resource[DESTINATION_TEXT_SIZE];
    const struct audit_subject subject = subject_of(client, ruling, resource);
    const struct audit_request request = request_of(ruling, NULL);
    size_t mark = recorder_mark(ingress);
    audit_record_result(&ingress->batch, &subject, &request, result);
    recorder_commit(ingress, tab_of(client), mark);
}

void record_traffic(struct client *client, const struct ruling *ruling,
                    const struct audit_traffic *traffic)
{
    struct ingress *ingress = client->ingress;
    char resource[DESTINATION_TEXT_SIZE];
    const struct audit_subject subject = subject_of(client, ruling, resource);
    size_t mark = recorder_mark(ingress);
    audit_record_traffic(&ingress->batch, &subject, &ruling->verdict, traffic);
    recorder_commit(ingress, tab_of(client), mark);
}

void record_denial(struct client *client, enum deny_kind kind, const char *detail)
{
    const struct ruling ruling = ruling_on(client, client->bound ? &client->destination : NULL,
                                           (struct verdict){.kind = kind, .detail = detail});
    record_ruling(client, &ruling, NULL);
}
