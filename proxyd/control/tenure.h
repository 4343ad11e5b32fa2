/* How an open home passes from one daemon to the next, and how the earlier one keeps up after. */
#pragma once

#include "proxyd/control/control.h"

struct seal_link;

/* As control_open, under a lock that another daemon has passed. Takes over `lock`. */
MUST_CHECK struct control *control_inherit(const struct control_options *options, int lock,
                                           struct error *err);

/* Other daemons that serve connections under this home's policy. */
struct control_followers {
    void *context;
    /* Runs within each change, once it is stored and in force here. */
    void (*announce)(void *context, bool new_settings);
    void (*describe)(void *context, json_t *status); /* with no lock held */
};

/* No other thread may be using `control`. */
void control_set_followers(struct control *control, const struct control_followers *followers);

/* Takes the writer's turn, so that nothing changes and nothing writes to the store. */
void control_hold(struct control *control);
void control_release(struct control *control);

bool control_has_yielded(const struct control *control);

/* Records the session's end, in control_close's place, and seals the last file of its branch. */
MUST_CHECK bool control_end_branch(struct control *control, struct seal_link *last,
                                   struct error *err);

/* The caller of the rest has control_hold. */

int control_home_lock(const struct control *control);

/* It writes to the home no more, but for its audit files. Changes are ERROR_HOME_TAKEN, and counts
 * and approvals are dropped. */
void control_yield(struct control *control);
void control_unlock_home(struct control *control);

/* Where the settings come from, for another daemon's control_catch_up. It may hold a password. */
json_t *control_settings_origin(const struct control *control);

/* Brings into force what another daemon has stored, writing nothing. The settings are read from
 * `origin`, or with NULL stay as they are. */
MUST_CHECK bool control_catch_up(struct control *control, const json_t *origin, struct error *err);
