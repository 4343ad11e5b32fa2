/* Descriptors held back, so that health can be asked for when the process has no others. */
#pragma once

#include "common/error.h"

struct spares {
    int original; /* the rest are copies of it */
    int held[4];
    size_t count;
};

/* Close them whether or not this succeeds. */
MUST_CHECK bool spares_open(struct spares *spares, struct error *err);
void spares_close(struct spares *spares);

/* Frees a place in the descriptor table, if it has one to give. */
void spares_release_one(struct spares *spares);

/* Closes `fd`. If a spare is missing, it takes that place before another thread can. */
void spares_take_back(struct spares *spares, int fd);
