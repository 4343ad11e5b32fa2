/* A private folder for a program to run in. */
#pragma once

#include <limits.h>

#include "common/base.h"

/* Under $TMPDIR or /tmp, with mode 0700. False with errno set. */
MUST_CHECK bool scratch_make(char path[PATH_MAX]);

/* Whatever its depth and its modes. It follows no link and enters no other mount. */
void scratch_remove(const char *path);
