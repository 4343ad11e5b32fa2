/* Bringing the organisation's document from its source into force. */
#pragma once

#include "proxyd/control/org_source.h"
#include "proxyd/control/state.h"

/* Fetches, verifies and compiles the document while holding no lock that a change or a question
 * needs, then stores the outcome and records it. Returns "accepted" or "unchanged"; after a refusal
 * or a failure the last good document stays. Even "unchanged" is recorded. */
MUST_CHECK const char *org_sync(struct control *control, uid_t caller, struct error *err);

/* The same, unasked, for the source that `tried` was loaded for. It fails quietly if the settings
 * have moved on. `feed` may be NULL. */
MUST_CHECK bool org_sync_scheduled(struct control *control, const struct org_state *tried,
                                   struct org_feed *feed);

/* Has open connections judged again, now that the document is older than org.max_age. */
MUST_CHECK bool org_sync_lapse(struct control *control, struct error *err);
