/* The daemon's two threads for an organisation policy. One syncs: at start, when org.source or
 * org.key changes, when a watched source does, and every org.interval. The other closes connections
 * when the document grows too old, which must not wait for a fetch that hangs. Both sleep while
 * there is no org.source. */
#pragma once

#include "proxyd/control/control.h"

struct org_watch;

MUST_CHECK struct org_watch *org_watch_start(struct control *control, struct error *err);

/* Also calls off any fetch under way, a `refresh`'s too. Takes NULL. */
void org_watch_stop(struct org_watch *watch);
