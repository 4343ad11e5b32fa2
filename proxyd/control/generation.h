/* All that a decision depends on, at one moment. A generation never changes: a change builds a new
 * one, which shares the parts that stayed the same. Any thread may hold and drop references. */
#pragma once

#include <stdatomic.h>

#include "common/json.h"
#include "common/settings.h"

#define PRESET_NAME_SIZE 32

struct generation {
    atomic_size_t references;
    uint64_t revision;             /* rises with each change, across restarts too */
    char preset[PRESET_NAME_SIZE]; /* empty until one is set */
    int64_t next_expiry;           /* of all rules but the stored denies, or 0 */
    json_t *deny_ends;             /* the stored denies that expire; see expiry.c */
    const struct settings *settings;
    struct snapshot *snapshot;
    struct sandbox_directory *sandboxes;
    struct keyring *keyring;
    struct ca *ca;
    struct org_state *org; /* NULL without org.source */
};

/* One reference to a generation that shares all of `base`'s parts, or has none if it is NULL. */
struct generation *generation_new(const struct generation *base);

struct generation *generation_ref(struct generation *generation);

/* Takes NULL. */
void generation_unref(struct generation *generation);
