/* What a keyring knows of an OAuth login that came from an earlier one. */
#pragma once

#include "credstore/keyring.h"
#include "credstore/supply.h"

enum login_standing {
    LOGIN_GONE,    /* it was removed, or nothing is left of the terms that it was begun under */
    LOGIN_AWAITED, /* a kit declares it, in any phase, and it had no row */
    LOGIN_STORED,
};

enum login_standing keyring_login_standing(const struct keyring *keyring,
                                           const struct supply *supply);

/* Whether the sandbox's requests may use it now. */
bool keyring_login_is_in_force(const struct keyring *keyring, const char *sandbox,
                               const struct supply *supply);
