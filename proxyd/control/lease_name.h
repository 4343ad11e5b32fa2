/* The name of a sandbox that lasts for one `policyctl run`. */
#pragma once

#include "common/slice.h"

#define LEASE_NAME_PREFIX "run-"
#define LEASE_NAME_RANDOM_LENGTH 10

static inline bool lease_name_is_temporary(struct slice name)
{
    return slice_starts_with(name, SLICE(LEASE_NAME_PREFIX)) &&
           name.len == strlen(LEASE_NAME_PREFIX) + LEASE_NAME_RANDOM_LENGTH &&
           !slice_has(slice_skip(name, strlen(LEASE_NAME_PREFIX)), '-');
}
