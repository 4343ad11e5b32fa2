/* What one worker records for one sandbox. It gathers the bytes and tells the ledger now and then,
 * so an allowed request writes nothing that is shared. A tab lasts as long as its sandbox.
 * Where memory has run out it is NULL, which these take: the records then go uncounted. */
#pragma once

#include "proxyd/ingress/client.h"

/* `sandbox` is NULL for the clients that are none. */
struct tab *tab_find(struct ingress *ingress, const struct sandbox *sandbox);

/* The same, with a lookup only the first time. */
struct tab *tab_of(struct client *client);

void tab_charge(struct tab *tab, size_t bytes);
bool tab_is_throttled(const struct tab *tab);

/* What a denial was for. A part that does not apply is empty. */
struct denied {
    struct slice resource, method, path;
};

/* The batch that a denial's record goes in, or NULL if a fold has counted it. */
struct audit_batch *tab_deny(struct ingress *ingress, struct tab *tab,
                             const struct verdict *verdict, const struct denied *denied);

/* Both record the open folds of the tabs that they end: those whose sandbox has gone, or all. */
void tabs_review(struct ingress *ingress);
void tabs_close(struct ingress *ingress);
