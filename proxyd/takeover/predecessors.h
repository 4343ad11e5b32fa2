/* The daemons that this one has taken over from, while they drain. Each change reaches them before
 * its call returns. One that does not confirm it is dismissed, and then ends at once. */
#pragma once

#include "proxyd/control/control.h"

struct predecessors;

/* Has `control` tell them of changes and list them in `status`, so no thread may use it yet. */
struct predecessors *predecessors_new(struct control *control);

/* Dismisses those that are left, and waits briefly for their last seals. Takes NULL. */
void predecessors_end(struct predecessors *all);

size_t predecessors_count(struct predecessors *all);

/* Joins the audit branches of those that have ended. */
void predecessors_reap(struct predecessors *all);

/* The caller of the rest has control_hold. */

/* What a daemon says of itself, for predecessors_add. */
json_t *predecessors_introduce(void);

/* Takes over `channel`. Nothing is said on it before the next change. */
void predecessors_add(struct predecessors *all, int channel, const json_t *introduction);

/* Has them load the store and the settings now. */
void predecessors_update(struct predecessors *all);

/* Sends each to a successor. */
MUST_CHECK bool predecessors_offer(struct predecessors *all, int channel, struct error *err);

/* Leaves them to another daemon. */
void predecessors_forget(struct predecessors *all);
