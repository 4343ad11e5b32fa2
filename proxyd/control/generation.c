#include "proxyd/control/generation.h"

#include <stdlib.h>

#include "authorizer/snapshot.h"
#include "common/alloc.h"
#include "credstore/keyring.h"
#include "mitm-ca/ca.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/sandbox.h"

struct generation *generation_new(const struct generation *base)
{
    struct generation *generation = xcalloc(1, sizeof *generation);
    generation->references = 1;
    if (!base)
        return generation;
    generation->revision = base->revision;
    generation->next_expiry = base->next_expiry;
    generation->deny_ends = json_incref(base->deny_ends);
    memcpy(generation->preset, base->preset, sizeof generation->preset);
    generation->settings = settings_retain(base->settings);
    generation->snapshot = snapshot_ref(base->snapshot);
    generation->sandboxes = sandbox_directory_ref(base->sandboxes);
    generation->keyring = keyring_ref(base->keyring);
    generation->ca = ca_ref(base->ca);
    generation->org = org_state_ref(base->org);
    return generation;
}

struct generation *generation_ref(struct generation *generation)
{
    atomic_fetch_add(&generation->references, 1);
    return generation;
}

void generation_unref(struct generation *generation)
{
    if (!generation || atomic_fetch_sub(&generation->references, 1) > 1)
        return;
    json_decref(generation->deny_ends);
    settings_release(generation->settings);
    snapshot_unref(generation->snapshot);
    sandbox_directory_unref(generation->sandboxes);
    keyring_unref(generation->keyring);
    ca_unref(generation->ca);
    org_state_unref(generation->org);
    free(generation);
}
