#include "proxyd/egress/claim.h"

#include "proxyd/egress/h1_origin.h"
#include "proxyd/egress/h2_origin.h"
#include "proxyd/net/tls.h"

/* An HTTP/1.1 guest's request goes out as it came, unless the origin seems not to take that. */
static bool offers_http2(const struct origin *origin)
{
    return origin->route.http2 || (origin->shunned_http1 && !origin->chose_http1);
}

static bool may_share(const struct origin *origin)
{
    return offers_http2(origin) && !origin->chose_http1;
}

static void serve_claims(struct task *task);

static void wake(struct origin *origin)
{
    if (link_is_listed(&origin->serving.link) || !list_first(&origin->claims))
        return;
    origin_retain(origin);
    origin->serving.run = serve_claims;
    loop_defer(origin->egress->loop, &origin->serving);
}

void claims_hold(struct origin *origin)
{
    origin->holds++;
}

void claims_release(struct origin *origin)
{
    origin->holds--;
    wake(origin);
}

void claim_start(struct claim *claim, struct origin *origin)
{
    claim->origin = origin;
    list_append(&origin->claims, &claim->link);
    wake(origin);
}

void claim_cancel(struct claim *claim)
{
    link_remove(&claim->link);
    dial_cancel(claim->dial);
    claim->dial = NULL;
    if (claim->holds)
        claims_release(claim->origin);
    claim->holds = false;
}

void claims_fail(struct origin *origin, const struct trouble *trouble)
{
    struct list failed = {0};
    LIST_EACH (link, &origin->claims)
        list_append(&failed, link);
    for (struct link *link; (link = list_pop(&failed));) {
        struct claim *claim = CONTAINER_OF(link, struct claim, link);
        claim->done(claim, NULL, trouble);
    }
}

static void take_channel(struct claim *claim, struct channel *channel,
                         const struct address *address)
{
    struct origin *origin = claim->origin;
    bool http2 = origin->route.tls ? tls_chose(channel_ssl(channel), "h2") : origin->route.http2;
    if (offers_http2(origin))
        origin->chose_http1 = !http2;
    struct upstream *upstream = http2 ? h2_origin_start(origin, channel, address)
                                      : h1_origin_start(origin, channel, address);
    if (upstream && (http2 || !claim->needs_http2)) {
        claim->done(claim, upstream, NULL);
        return;
    }
    struct trouble trouble = upstream
                                 ? trouble_of(TROUBLE_TERMINATED, "the origin gave no response")
                                 : trouble_out_of_memory();
    claim->done(claim, NULL, &trouble);
}

static void on_dialed(void *context, struct channel *channel, const struct address *address,
                      const struct trouble *trouble)
{
    struct claim *claim = context;
    struct origin *origin = claim->origin;
    bool held = claim->holds;
    claim->dial = NULL;
    claim_cancel(claim);
    if (!trouble) {
        take_channel(claim, channel, address);
    } else if (trouble->retry == RETRY_OVER_HTTP2 && !held && !origin->route.http2 &&
               !origin->route.websocket && !origin->chose_http1) {
        origin->shunned_http1 = true; /* RFC 7301 §3.2 has it end the handshake */
        claim_start(claim, origin);
    } else {
        if (held)
            claims_fail(origin, trouble);
        claim->done(claim, NULL, trouble);
    }
}

static void dial(struct claim *claim)
{
    struct origin *origin = claim->origin;
    struct trouble limit;
    if (!claim->may_dial(claim, &limit)) {
        claim->done(claim, NULL, &limit);
        return;
    }
    const struct dial_request request = {
        .destination = &origin->destination,
        .addresses = *claim->addresses,
        .tls = origin->route.tls,
        .offer_http2 = offers_http2(origin),
        .tunnel = origin->route.http2, /* a parent takes only HTTP/1.1 in absolute form */
        .session = &origin->session,
        .done = on_dialed,
        .context = claim,
    };
    claim->dial = dial_start(origin->egress, &request);
    if (!claim->dial) {
        struct trouble trouble = trouble_out_of_memory();
        claim->done(claim, NULL, &trouble);
    } else if (may_share(origin)) {
        claim->holds = true;
        claims_hold(origin);
    }
}

static void serve_claims(struct task *task)
{
    struct origin *origin = CONTAINER_OF(task, struct origin, serving);
    while (list_first(&origin->claims)) {
        struct upstream *shared =
            may_share(origin) ? origin_find_upstream(origin, INT64_MAX) : NULL;
        if (shared && !shared->codec->http2)
            shared = NULL;
        if (!shared && origin->holds && may_share(origin))
            break;
        struct claim *claim = CONTAINER_OF(list_pop(&origin->claims), struct claim, link);
        if (shared)
            claim->done(claim, shared, NULL);
        else
            dial(claim);
    }
    origin_release(origin);
}
