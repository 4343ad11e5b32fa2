/* Bringing a policy file into force: its rules replace those of its name in the change's draft, its
 * tests run against that, and only if they pass is the change made. */
#pragma once

#include "proxyd/control/call.h"
#include "rules/policy_file.h"

enum apply_mode {
    APPLY_FOR_REAL,
    APPLY_DRY_RUN,
    APPLY_TESTS_ONLY, /* a dry run in which the file's sandboxes need not exist */
};

/* `text` is the file's, whose digest goes into the record. The answer and the record have counts
 * and a bounded sample, however large the file. */
MUST_CHECK json_t *policy_apply(struct call *call, const struct policy_file *file,
                                struct slice text, enum apply_mode mode, struct error *err);

/* A dry run that also makes `draft`, a new copy of the current generation, the policy as it would
 * be. */
MUST_CHECK json_t *policy_try(struct call *call, const struct policy_file *file, struct slice text,
                              struct generation *draft, struct error *err);

/* Whether it is a global or local rule that came from the file of that name, or for POLICY_LOCAL
 * from none. */
bool policy_owns(const char *name, const struct rule *rule);

/* Adds a warning, or once there are many, a last one that says so. */
void policy_warn(const struct call *call, const struct policy_file *file, size_t line,
                 const char *format, ...) PRINTF_LIKE(4);
