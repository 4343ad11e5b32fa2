/* The generated parts of the pages, each from one of the programs' tables. */
#pragma once

#include "common/error.h"
#include "reference/format.h"

/* Appends the part that a marker names: "settings", "setting types", "daemon flags", "common
 * flags", "commands", or the title of a group of commands. */
MUST_CHECK bool part_write(struct buf *out, const struct format *format, struct slice name,
                           struct error *err);
