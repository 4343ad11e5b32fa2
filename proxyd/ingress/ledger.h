/* What all workers share about the audit disk: whether it takes records, how many were lost, and
 * who has been writing. A thread of its own watches the free space and finds when writing works
 * again. Workers reach it through their tabs. */
#pragma once

#include "audit/writer.h"
#include "common/settings.h"
#include "proxyd/control/sandbox.h"

struct ledger;

/* One sandbox's part. The clients that are no sandbox share one. */
struct account;

MUST_CHECK struct ledger *ledger_start(struct audit_writer *writer, const char *home,
                                       struct error *err);
void ledger_configure(struct ledger *ledger, const struct settings *settings, uint64_t revision);

/* Tries once more to record a loss. Every account has been closed. Takes NULL. */
void ledger_stop(struct ledger *ledger);

/* Adds `full`, `lost_records`, `throttled`, and if they are known `free_bytes` and `reserve_bytes`.
 */
void ledger_describe(struct ledger *ledger, json_t *audit);

/* The ledger is then full until a record of the loss has been written. */
void ledger_note_loss(struct ledger *ledger, uint64_t records);

/* These two take no lock. */
bool ledger_is_full(const struct ledger *ledger);
bool account_is_throttled(const struct account *account);

/* A reference to the sandbox's account, or NULL for want of memory. `sandbox` may be NULL. */
MUST_CHECK struct account *account_open(struct ledger *ledger, const struct sandbox *sandbox);
void account_close(struct account *account);

void account_charge(struct account *account, uint64_t bytes, int64_t now);

enum denial_fate {
    DENIAL_RECORDED,
    DENIAL_OPENS_FOLD, /* the caller keeps its record, and closes the fold in a second */
    DENIAL_FOLDED,
};

struct fold {
    uint64_t count;
    bool mixed;
};

/* `likeness` is the same for denials of the same thing. With a `per_second` of 0 all are folded. */
enum denial_fate account_deny(struct account *account, uint64_t likeness, uint64_t per_second,
                              int64_t now);
struct fold account_close_fold(struct account *account);
