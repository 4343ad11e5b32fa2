/* Root, working in another user's home. What it made there as itself, that user's daemon could not
 * open, and a link that the user left there would lead root anywhere. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* What to return to. Starts zeroed. */
struct own_identity {
    bool set_aside;
    gid_t group;
    gid_t *groups;
    int group_count;
};

/* Whether this is root, and the home exists and is someone else's. */
bool owner_is_another(const char *home);

/* If so, makes that user and its groups the effective ones. The real user stays root, so run
 * no program meanwhile, and ask about permissions with AT_EACCESS. Whatever the result,
 * owner_leave must follow. */
MUST_CHECK bool owner_become(const char *home, struct own_identity *own, struct error *err);
void owner_leave(struct own_identity *own);

/* Declares an identity that is returned to at the end of its scope. */
#define AUTO_IDENTITY __attribute__((cleanup(owner_leave)))
