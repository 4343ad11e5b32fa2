/* Reading back what a writer wrote. */
#pragma once

#include "audit/writer.h"
#include "tests/unit/scratch.h"

struct audit_writer *trail_open(const char *home, enum audit_mode mode, struct audit_limits limits);

/* How many files in the audit folder match the glob. */
size_t trail_count(const char *home, const char *pattern);

/* The records of those files but for seals, in the order of their names. Fails on a line that is
 * not JSON. */
json_t *trail_read(const char *home, const char *pattern);
