#include "credstore/credential.h"
#include "proxyd/ingress/errand.h"
#include "proxyd/ingress/exchange_private.h"
#include "proxyd/ingress/source_fetch.h"
#include "proxyd/ingress/token_call.h"

/* Policy goes on judging the guest's own fields, so credentials go into a copy. */
enum inject_status exchange_inject(struct exchange *self, struct inject_outcome *outcome)
{
    const struct ingress *ingress = self->client->ingress;
    const struct fields *fields = &self->head.fields;
    const size_t capacity = fields->count + 2;
    struct field *copy = arena_alloc(&self->arena, capacity * sizeof *copy);
    if (!copy)
        return INJECT_NO_MEMORY;
    if (fields->count)
        memcpy(copy, fields->items, fields->count * sizeof *copy);
    self->outgoing = (struct fields){copy, fields->count, capacity};
    const struct inject_request request = {
        .sandbox = self->client->sandbox->name,
        .destination = &self->destination,
        .tls = self->tls,
        .method = self->head.method,
        .fields = &self->outgoing,
        .arena = &self->arena,
        .target = self->head.target,
        .observed = self->observed,
        .since = self->started,
        .now = ingress->loop->now,
    };
    if (self->client->errand)
        return errand_inject(self->client->errand, ingress->generation->keyring, request, outcome);
    enum inject_status status = inject(ingress->generation->keyring, &request, outcome);
    if (status == INJECT_DONE && !exchange_scrub_prepare(self, outcome->hidden))
        return INJECT_NO_MEMORY;
    return status;
}

void exchange_await_secret(struct exchange *self, const struct credential *credential)
{
    if (supply_source(credential->supply)->kind != SOURCE_OAUTH)
        source_fetch_start(self->client->ingress, credential->supply, self->started);
    else
        token_call_refresh(self, credential);
    supply_wait_start(&self->supply_wait, self->client->ingress->loop, credential->supply);
}
