/* What the operations on sandboxes share. */
#pragma once

#include "proxyd/control/environment.h"

#define SANDBOX_TOKEN_LENGTH 40

/* With the names of its kits, as the store has them. */
MUST_CHECK json_t *sandboxes_describe(const struct call *call, const struct sandbox *sandbox,
                                      struct error *err);

/* Takes over `next`. */
void sandboxes_replace_directory(struct change *change, struct sandbox_directory *next);

/* ERROR_CONFLICT if its listener could not be bound beside those of `others` and the daemon's. */
MUST_CHECK bool sandboxes_check_listener(const struct call *call,
                                         const struct sandbox_directory *others,
                                         const struct sandbox *sandbox, struct error *err);

/* Notes and warnings about a sandbox that is new or has changed. `token` is the one that has just
 * been drawn, or NULL. */
void sandboxes_advise(const struct call *call, const struct sandbox *sandbox, const char *token);

/* Adds `env` to `answer` if it can be made. That it cannot is no reason to refuse the change, so
 * the caller has checked `options`. */
void sandboxes_offer_environment(const struct call *call, const struct sandbox *sandbox,
                                 const struct environment_options *options, json_t *answer);
