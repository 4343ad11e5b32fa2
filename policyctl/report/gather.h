/* Reads the records that a report sums, and works out what its filters and pruning hide. */
#pragma once

#include "audit/summary.h"
#include "policyctl/audit_input.h"

/* Opens the prepared input, and reads it into the empty summary. */
MUST_CHECK bool gather_summary(struct audit_input *input, struct summary *summary,
                               struct error *err);
