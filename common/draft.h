/* Files that are written in full under a passing name, and then given their own. */
#pragma once

#include "common/base.h"

/* Opens a new file of mode 0600 beside `path`, or is -1 with errno set. The caller frees `*name`.
 */
MUST_CHECK int draft_create(const char *path, char **name);

/* Removes the drafts that killed processes left, which may hold keys. Nobody else may be writing in
 * the folder. */
void draft_sweep(const char *folder);
