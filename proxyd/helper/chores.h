/* The helper process's side of common/broker.h. The daemon that asks may have been subverted. */
#pragma once

#include "proxyd/helper/protocol.h"

struct chore {
    const struct helper_terms *terms;
    struct slice body;
    int given;  /* the descriptor that came with it, or -1 */
    int result; /* one to send back, or -1 */
};

/* Each returns an errno. */
int chore_open(struct chore *chore);
int chore_replace_config(struct chore *chore);
int chore_bind(struct chore *chore);
int chore_sweep(struct chore *chore);
