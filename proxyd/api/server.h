/* The control socket: HTTP and JSON, for the home's owner and root only. Each client has a thread
 * of its own, so a slow operation holds up neither the main loop nor another client. */
#pragma once

#include "proxyd/leases.h"

struct api;
struct handover;

/* Takes over `listener`, and accepts nobody until api_open. */
MUST_CHECK struct api *api_start(struct control *control, struct leases *leases,
                                 struct handover *handover, int listener, struct error *err);
void api_open(struct api *api);

/* Lets operations that are running finish, and ends the threads. Removes the socket, unless another
 * daemon has the home. Takes NULL. */
void api_stop(struct api *api);
