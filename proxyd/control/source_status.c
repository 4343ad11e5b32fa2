#include "proxyd/control/source_status.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "credstore/credential.h"
#include "proxyd/control/call.h"
#include "proxyd/control/sandbox.h"

struct failures {
    json_t *list;
    struct supply **seen; /* sandboxes and fields share supplies */
    size_t count;
};

static bool is_new(struct failures *failures, struct supply *supply)
{
    for (size_t i = 0; i < failures->count; i++) {
        if (failures->seen[i] == supply)
            return false;
    }
    failures->seen = xgrow(failures->seen, failures->count, sizeof(struct supply *));
    failures->seen[failures->count++] = supply;
    return true;
}

static void add_if_failed(struct failures *failures, const struct credential *credential)
{
    int64_t failed_at = credential->supply ? supply_failed_at(credential->supply) : 0;
    if (!failed_at || !is_new(failures, credential->supply))
        return;
    __attribute__((cleanup(arena_release))) struct arena arena = {0};
    struct supply_view view;
    int64_t now = clock_monotonic();
    if (supply_read(credential->supply, failed_at, now, &arena, &view) != SUPPLY_FAILED)
        return;
    char at[TIMESTAMP_SIZE];
    clock_format(clock_wall() - (now - failed_at), at);
    json_array_append_new(failures->list,
                          JSON_PACK("{s:o, s:s, s:o}", "secret", json_text(credential->name), "at",
                                    at, "error", json_text(slice_of(view.failure))));
}

json_t *source_failures_to_json(const struct generation *generation)
{
    struct failures failures = {.list = xcheck(json_array())};
    for (size_t i = 0; i < sandbox_count(generation->sandboxes); i++) {
        const char *sandbox = sandbox_at(generation->sandboxes, i)->name;
        for (const struct credential *each = keyring_credentials(generation->keyring, sandbox);
             each; each = each->next)
            add_if_failed(&failures, each);
    }
    free(failures.seen);
    return failures.list;
}
