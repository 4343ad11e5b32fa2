/* What may come next on a command line. It reads only the tables, never a home. */
#pragma once

#include "common/buf.h"

/* `words` are those before the cursor, less the program's name. They end with NULL and are
 * reordered. `current` is what has been typed of the next.
 *
 * The first line of `out` is "files" or "command", for the shell to complete, or "words". A line
 * then follows for each word that fits, with a tab and its meaning if it has one. After "--flag="
 * these are bare values. */
void suggest_next(struct buf *out, char **words, const char *current);
