/* One record that stands for many denials. */
#pragma once

#include "audit/record.h"

/* Moves the one record in `first` to `batch`, with a `count`, and `mixed` if that is true. */
void audit_record_fold(struct audit_batch *batch, struct audit_batch *first, uint64_t count,
                       bool mixed);
