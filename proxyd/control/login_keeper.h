/* The thread that stores OAuth logins. A change waits for the workers, so no worker may make one.
 */
#pragma once

#include "credstore/credential.h"
#include "proxyd/control/control.h"
#include "proxyd/control/sandbox.h"

struct login_update {
    struct buf payload; /* from oauth_login_write; empty to forget the login */
    bool renewed;       /* the stored refresh token may be spent, so this one must not be lost */
    bool fetched;       /* requests are waiting for it */

    bool refused; /* once the turn has ended: the supply did not get it */

    struct link link;
    atomic_size_t references;
    struct keyring *keyring;
    const struct credential *credential;
    char sandbox[SANDBOX_NAME_SIZE], sandbox_uid[UUID_SIZE];
};

/* One reference, or NULL when memory has run out. `credential` is one of the keyring's. */
MUST_CHECK struct login_update *login_update_new(struct keyring *keyring,
                                                 const struct credential *credential,
                                                 const struct sandbox *sandbox);

/* Takes NULL. */
void login_update_unref(struct login_update *update);

struct login_keeper;

struct login_keeper *login_keeper_new(struct control *control);
MUST_CHECK bool login_keeper_start(struct login_keeper *keeper, struct error *err);

/* Takes over the caller's turn of the supply: stores the login, then puts it in the supply, then
 * ends the turn. So the queue holds one update for each login at most. False once it is stopping.
 */
MUST_CHECK bool login_keeper_submit(struct login_keeper *keeper, struct login_update *update);

/* Brackets a call to a token endpoint, whose reply must be stored. False while suspended. */
MUST_CHECK bool login_keeper_begin_call(struct login_keeper *keeper);
void login_keeper_end_call(struct login_keeper *keeper);

/* Admits no more calls, and waits until all that the earlier ones brought is stored. */
MUST_CHECK bool login_keeper_suspend(struct login_keeper *keeper, int64_t patience,
                                     struct error *err);
void login_keeper_resume(struct login_keeper *keeper);

/* Stores what is queued. The workers must still be running. */
void login_keeper_stop(struct login_keeper *keeper);
void login_keeper_free(struct login_keeper *keeper);
