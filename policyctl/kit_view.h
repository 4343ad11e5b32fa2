/* How kits look to people, and asking them to approve one. */
#pragma once

#include "policyctl/command.h"

/* Its rules, its credentials and what is not enforced. */
void kit_view(struct console *console, const json_t *kit);

/* Shows a kit that widens, and asks for a yes at the terminal. Without one it fails. */
MUST_CHECK bool kit_view_confirm(struct invocation *call, const char *name, const json_t *kit,
                                 const json_t *widenings, struct error *err);

/* For `run`, with what kit_files_attach gave. Asks about each kit that would send a secret beyond
 * its service's approved domains, and after a yes sets `approve` in the request. */
MUST_CHECK bool kit_view_confirm_exposures(struct invocation *call, const json_t *files,
                                           struct error *err);
