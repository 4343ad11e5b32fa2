/* The control socket: HTTP and JSON, for the home's owner and root only. Each client has a thread
 * of its own, so a slow operation holds up neither the main loop nor another client. */
#pragma once

#include "proxyd/leases.h"

struct api;

MUST_CHECK struct api *api_start(struct control *control, struct leases *leases, struct error *err);

/* Removes the socket, lets operations that are running finish, and ends the threads. */
void api_stop(struct api *api);
