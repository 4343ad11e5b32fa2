#pragma once

#include "common/json.h"

/* Answers audit.prune with no daemon and without the store, which a full disk keeps from opening.
 * The record's policy revision is 0. */
MUST_CHECK json_t *op_audit_prune_without_store(const char *home, const json_t *request,
                                                struct error *err);
