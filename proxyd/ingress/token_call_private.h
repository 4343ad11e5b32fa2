/* What token_call.c, which has a call's steps, shares with token_call_guest.c. */
#pragma once

#include "proxyd/control/login_keeper.h"
#include "proxyd/ingress/errand.h"
#include "proxyd/ingress/token_call.h"

/* The phase of the errand's client. Events only note what happened and defer `task`, since they may
 * come while the lists of clients and exchanges are being walked. */
struct token_call {
    struct phase phase;
    struct task task;
    void (*step)(struct token_call *self); /* what the task does next */
    struct arena arena;
    struct login_keeper *keeper;
    struct keyring *keyring; /* keeps `credential` alive */
    const struct credential *credential;

    struct stream guest;
    bool own;     /* the proxy made it */
    bool trusted; /* the refresh token may go where this request goes */
    bool expects_continue, request_ended;
    struct oauth_request request;
    struct buf body;

    bool has_turn;
    bool asked; /* the errand has begun */
    struct supply_wait wait;
    struct supply_content held; /* the login, as it was when the turn began */
    struct errand errand;
    struct login_update *update;
};

/* The caller sets its first step. NULL if it cannot begin, and `trouble` may then say more. */
struct token_call *token_call_begin(const struct client *guest, const struct credential *credential,
                                    bool own, struct trouble *trouble);

void token_call_schedule(struct token_call *self);
void token_call_fail_for_memory(struct token_call *self);

/* The first step of a guest's call, which runs again as its request arrives. */
void token_call_read_request(struct token_call *self);
