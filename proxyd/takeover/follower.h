/* A daemon that has been taken over: it loads each change that its successor announces. If it
 * cannot, or the successor goes or dismisses it, nobody governs its connections, so it must end. */
#pragma once

#include "proxyd/control/control.h"

struct follower;

/* Takes over `channel`. With no thread to be had, the follower is cut off from the start. */
struct follower *follower_start(struct control *control, int channel);

/* Once it is, the process has END_PATIENCE to reach follower_stop, or exits where it stands. */
bool follower_is_cut_off(const struct follower *follower);

/* Loads no more changes, so the caller must close the connections at once. */
void follower_stop(struct follower *follower);

/* After the last record: gives the successor the last seal, and frees the follower. */
void follower_end(struct follower *follower);
