/* What a report says about the daemon's health. The reasons are fixed sentences, since whoever can
 * reach the listener reads them. */
#pragma once

#include "proxyd/metrics/report.h"

/* Each appends "ok", or a line for each reason why not, and returns the HTTP status. */
unsigned health_write_live(const struct report *report, struct buf *out);
unsigned health_write_ready(const struct report *report, struct buf *out);

/* The reasons for not being ready, by index: the name, or NULL past the last. */
const char *health_reason(size_t index);
bool health_reason_holds(size_t index, const struct report *report);

bool health_audit_is_unwritable(const struct report *report);
