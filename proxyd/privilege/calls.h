/* The seccomp list of the system calls that the daemon may make. Any other fails with ENOSYS, on
 * which a C library falls back from a new call to an old one. */
#pragma once

#include "common/error.h"

MUST_CHECK bool calls_restrict(struct error *err);
bool calls_are_restricted(void);
