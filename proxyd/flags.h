/* proxyd's flags. Parsing, --help and the man page all come from these rows. */
#pragma once

#include "common/buf.h"

struct daemon_flag {
    const char *name;  /* without its dashes */
    int code;          /* what daemon_flags_next returns for it */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;
};

/* Ends with a zeroed one. */
extern const struct daemon_flag daemon_flags[];

/* As getopt_long, with ':' for a missing value. */
int daemon_flags_next(int argc, char **argv);

void daemon_flags_write_help(struct buf *out);
