/* The Landlock domain of the daemon: what it may read, write, connect to and signal. */
#pragma once

#include "common/error.h"

/* With as much as this kernel's Landlock can govern. It needs no_new_privs. */
MUST_CHECK bool paths_restrict(const char *home, struct error *err);
bool paths_are_restricted(void);
