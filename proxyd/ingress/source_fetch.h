/* Fetching a command's or a reference's value through the helper process. A fetch belongs to the
 * worker that began it and not to a request, so it goes on when that guest leaves. */
#pragma once

#include "credstore/supply.h"
#include "proxyd/ingress/ingress.h"

/* For a request that began at `since`. Does nothing if a fetch is under way or has just ended. */
void source_fetch_start(struct ingress *ingress, struct supply *supply, int64_t since);

/* Calls off all of this worker's. */
void source_fetches_close(struct ingress *ingress);
