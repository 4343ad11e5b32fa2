/* What a fuzz target defines. It reports a broken property with INVARIANT. */
#pragma once

#include "common/slice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
