/* `log --follow`: decisions as they are made. It reads the audit files, so however slowly its own
 * output is read, the daemon does not notice. */
#pragma once

#include "policyctl/command.h"

/* Runs until it is interrupted, or nobody reads its output any more. */
MUST_CHECK bool follow_run(struct invocation *call, struct error *err);
