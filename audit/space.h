/* The room that the audit files have left. Reading it can wait for the disk, so no worker does. */
#pragma once

#include "common/base.h"

struct audit_space {
    uint64_t free;
    uint64_t reserve; /* audit.reserve, or a tenth of a smaller disk */
    uint64_t low;     /* with less free than this, the operator is warned */
};

/* `reserve` is the setting. False if the file system does not tell its size. */
MUST_CHECK bool audit_space_read(const char *folder, uint64_t reserve, struct audit_space *space);
