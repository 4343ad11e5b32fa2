/* How to mend a damaged store. Its files go together: a newer log would be applied to an older
 * store, and a newer revision would have it refused. No semicolons, at which diagnose splits. */
#pragma once

#define STORE_RESTORE_ADVICE                                                                       \
    "with proxyd stopped, remove postern.db-wal and postern.db-shm, then restore postern.db, "     \
    "postern.revision and any postern.db-wal together from one backup"

#define STORE_MEND_ADVICE STORE_RESTORE_ADVICE ", or move all four files away to start afresh"
