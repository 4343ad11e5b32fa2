/* The new daemon's side of a takeover. Until heir_succeed is true, the running daemon carries on
 * if this one gives up or dies. */
#pragma once

#include "proxyd/takeover/estate.h"

struct heir;

/* Asks the home's daemon for its sockets, and rehearses the start without writing to the store.
 * ERROR_NOT_FOUND, and no other failure is, if no daemon runs. */
MUST_CHECK struct heir *heir_apply(const char *home, const struct control_options *options,
                                   struct error *err);

/* Opens the home under the running daemon's lock. */
MUST_CHECK struct control *heir_open_home(struct heir *heir, const struct control_options *options,
                                          struct error *err);

/* For crew_start. */
const struct deployment *heir_sockets(const struct heir *heir);

/* The caller comes to own it. */
int heir_take_control_socket(struct heir *heir);

/* The last step of starting. */
MUST_CHECK bool heir_succeed(struct heir *heir, const struct estate *estate, struct error *err);

/* After a failure: has the parts that started leave the home and its socket alone. */
void heir_withdraw(const struct estate *estate);

/* Before a success, this tells the running daemon that the home is its own again, so the home must
 * have been closed. Takes NULL. */
void heir_free(struct heir *heir);
