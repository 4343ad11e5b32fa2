#include "proxyd/ingress/recorder.h"

#include "authorizer/snapshot.h"
#include "common/text.h"
#include "proxyd/ingress/pending.h"
#include "proxyd/ingress/tally.h"

static void flush(struct task *task)
{
    struct ingress *ingress = CONTAINER_OF(task, struct ingress, flush);
    bool written = audit_batch_flush(&ingress->batch);
    struct trouble trouble;
    if (!written) {
        loop_count(ingress->loop, COUNT_AUDIT_FAILURES);
        trouble = trouble_of(TROUBLE_INTERNAL, "the audit record cannot be written");
    }
    /* A callback may record and wait again, and must then wait for the next flush. */
    struct list waiting = {0};
    LIST_EACH (link, &ingress->awaiting_flush)
        list_append(&waiting, link);
    for (struct link *link; (link = list_pop(&waiting));) {
        struct receipt *receipt = CONTAINER_OF(link, struct receipt, link);
        receipt->done(receipt, written ? NULL : &trouble);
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

/* `policyctl log` counts connections and denials, so an allowed request costs it nothing. */
static void count(struct ingress *ingress, const struct audit_subject *subject,
                  const struct ruling *ruling)
{
    const struct verdict *verdict = &ruling->verdict;
    if (!verdict->allowed)
        loop_count(ingress->loop, COUNT_DENIALS);
    if (!subject->sandbox || !subject->resource.len ||
        (verdict->allowed && !verdict->observed && ruling->request))
        return;
    char shown[DESTINATION_TEXT_SIZE];
    const char *rule = verdict_rule(verdict);
    const struct log_row row = {
        .sandbox_uid = subject->sandbox_uid,
        .host = ruling->destination ? subject->resource.ptr
                                    : text_escape(subject->resource, shown, sizeof shown),
        .proxy_type = subject->proxy_type,
        .rule = rule ? rule : "",
        .reason = verdict_reason(verdict),
        .allowed = verdict->allowed,
        .last_seen = subject->time,
    };
    if (!tally_count(&ingress->tally, &row))
        loop_count(ingress->loop, COUNT_LIMIT_TALLY);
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
    if (ruling->request) {
        const struct audit_request request = request_of(ruling, injection);
        audit_record_request(&ingress->batch, &subject, &ruling->verdict, &request);
    } else {
        audit_record_connection(&ingress->batch, &subject, &ruling->verdict);
    }
    count(ingress, &subject, ruling);
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

void record_result(struct client *client, const struct ruling *ruling,
                   const struct audit_result *result)
{
    struct ingress *ingress = client->ingress;
    char resource[DESTINATION_TEXT_SIZE];
    const struct audit_subject subject = subject_of(client, ruling, resource);
    const struct audit_request request = request_of(ruling, NULL);
    audit_record_result(&ingress->batch, &subject, &request, result);
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

void record_traffic(struct client *client, const struct ruling *ruling,
                    const struct audit_traffic *traffic)
{
    struct ingress *ingress = client->ingress;
    char resource[DESTINATION_TEXT_SIZE];
    const struct audit_subject subject = subject_of(client, ruling, resource);
    audit_record_traffic(&ingress->batch, &subject, &ruling->verdict, traffic);
    loop_defer_urgent(ingress->loop, &ingress->flush);
}

void record_denial(struct client *client, enum deny_kind kind, const char *detail)
{
    const struct ruling ruling = ruling_on(client, client->bound ? &client->destination : NULL,
                                           (struct verdict){.kind = kind, .detail = detail});
    record_ruling(client, &ruling, NULL);
}
