/* The variables that make a guest's tools use the proxy and trust its CA. */
#pragma once

#include "proxyd/control/call.h"

/* Stands for a token that we no longer know. */
#define TOKEN_VARIABLE "POSTERN_TOKEN"

struct environment_options {
    const char *proxy_address; /* HOST:PORT as the guest sees it; NULL for our own listener */
    const char *ca_path;       /* where the guest finds the bundle; NULL for the home's file */
    const char *token;         /* NULL for a reference to TOKEN_VARIABLE */
    bool vouched;              /* its listener asks for no token */
    bool inherits; /* the guest starts with its caller's variables, so null ones are to be unset */
};

/* The TCP listener by which the sandbox comes in, or NULL if it has none. */
const struct endpoint *environment_listener(const struct settings *settings,
                                            const struct sandbox *sandbox);

/* Refuses a `proxy_address` or a `ca_path` that environment_build would. */
MUST_CHECK bool environment_check_options(const struct environment_options *options,
                                          struct error *err);

/* An object of variables, in the order to print. Brings the home's bundle up to date. */
MUST_CHECK json_t *environment_build(const struct call *call, const struct sandbox *sandbox,
                                     const struct environment_options *options, struct error *err);

/* Refuses a variable that the environment sets, or that decides what programs run. Takes NULL. */
MUST_CHECK bool environment_check_variable(const char *variable, struct error *err);
