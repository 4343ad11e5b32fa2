/* What management tells a listener as it happens. */
#pragma once

#include "proxyd/control/control.h"

enum news_kind {
    NEWS_APPROVAL, /* it is newly in the store; as `approvals.list` gives it */
    NEWS_CHANGE,   /* it is in force: {"operation", "subject"?, "sandbox"?, "revision", "time"} */
};

/* Runs in the writer's turn, so it must neither wait nor call an operation. */
typedef void news_fn(void *context, enum news_kind kind, const json_t *news);

/* There is one listener at most, and NULL removes it. Waits for a running change. */
void news_listen(struct control *control, news_fn *listener, void *context);

/* The caller has the writer's turn. */
void news_tell(const struct control *control, enum news_kind kind, const json_t *news);

/* Has the approvals that the workers hold stored, and so told, without waiting for the next tick.
 * Waits for the workers and for a running change. */
void news_gather(const struct control *control);

/* The revision of the generation that is current. */
uint64_t news_revision(struct control *control);
