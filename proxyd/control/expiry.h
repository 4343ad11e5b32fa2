/* Rules that expire. control_expire_rules removes them; until it has, loading leaves them out.
 * A stored deny must also have lasted, by the time since boot, as long as it had left when this
 * process first saw it. So a wall clock that jumps forward cannot end it. */
#pragma once

#include "proxyd/control/call.h"

extern const char expiry_migration_1[];

/* Has a rule's definition expire `ttl`, a duration as typed, after `now`. */
MUST_CHECK bool expiry_set(json_t *definition, const char *ttl, int64_t now, struct error *err);

/* Notes in the draft when the stored rules and its organisation's expire. `current` may be NULL. */
MUST_CHECK bool expiry_schedule(sqlite3 *db, const struct generation *current,
                                struct generation *draft, struct error *err);

/* The wall time at which to look again, which has passed if a rule is due; or 0 for never. */
int64_t expiry_next(const struct generation *generation);

/* Whether a stored rule is a deny that is to stay for now, whatever the wall clock says. */
bool expiry_is_held(const struct generation *generation, const char *id);

/* Removes the stored rules whose time has come. */
operation_fn op_rules_expire;

/* Takes them out of force without a write, for when the store or the record cannot be written. */
operation_fn op_rules_lapse;
