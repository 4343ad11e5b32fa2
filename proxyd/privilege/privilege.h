/* Giving up, for good, all that the daemon does not need. See docs/confinement.md. */
#pragma once

#include "common/json.h"

/* Capabilities and Landlock belong to a thread and pass to those that it starts, so this must come
 * before the second thread. A measure that the kernel lacks is left out, with a warning. */
MUST_CHECK bool privilege_drop(const char *home, struct error *err);

/* Which measures hold the calling thread, as the kernel answers now. */
json_t *privilege_describe(void);
