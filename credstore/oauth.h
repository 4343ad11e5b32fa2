/* A kit's `oauth` block, as a keyring holds it. Its strings have terminators. */
#pragma once

#include "credstore/binding.h"

struct oauth {
    struct binding token_host;
    const char *token_path; /* literal; NULL if the kit names none */
};
