/* What is run to fetch a command's or a reference's value, and what its output must be. */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "credstore/supply.h"

/* Appends the program and its arguments, each with a terminator. False for a reference of no known
 * vault. A reference is one argument, and no shell sees it. */
MUST_CHECK bool source_arguments(const struct source *source, struct buf *out);

/* What a message calls the program, such as "its command". */
const char *source_program_name(const struct source *source);

/* Finds the value in what the program printed. The error quotes none of that. */
MUST_CHECK bool source_read_output(const struct source *source, struct slice output,
                                   struct slice *value, struct error *err);
