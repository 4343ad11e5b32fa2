/* What to run about a recorded denial. A record does not hold the policy, so where the mend depends
 * on that, the command is the `check` that explains it. */
#pragma once

#include "audit/summary_ledger.h"

/* Appends a line of printable ASCII that is safe to paste into a shell, or nothing if no command
 * would help. `denial` is a key of the BY_DENIAL ledger. */
void remedy_append(struct buf *out, const struct ledger_key *denial);
