/* The running daemon's side of a takeover, on a thread of its own. Traffic goes on throughout,
 * and changes wait. If the new daemon fails, all is put back. */
#pragma once

#include <signal.h>

#include "proxyd/takeover/estate.h"
#include "proxyd/takeover/follower.h"

/* The process gets it when handover_ends_service has become true. */
#define HANDOVER_SIGNAL SIGUSR1

struct handover;

/* `estate` must outlive it. */
struct handover *handover_new(const struct estate *estate);

/* Begins one, for a request that the control socket has admitted. The new daemon's channel is
 * taken out of `passed`, and a refusal goes there too. */
MUST_CHECK bool handover_begin(struct handover *handover, const json_t *request,
                               struct descriptors *passed, struct error *err);

/* Whether the daemon has been taken over, or cannot go on after an attempt. */
bool handover_ends_service(const struct handover *handover);

/* Waits for one that is under way, and refuses later ones. `*follower` is set if the daemon has
 * been taken over. False if an attempt has left a store that it cannot load. */
MUST_CHECK bool handover_close(struct handover *handover, struct follower **follower,
                               struct error *err);

/* Takes NULL. */
void handover_free(struct handover *handover);
