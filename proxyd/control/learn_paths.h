/* Fewer patterns that still match all the paths that a sandbox used. */
#pragma once

#include "common/json.h"

/* The keys of `literals` come from path_literal_pattern. Returns a new, sorted array. Unless
 * `widen` is set it holds just those. */
json_t *learn_paths(json_t *literals, bool widen);

/* A new array of an object's keys, sorted. */
json_t *learn_sorted_keys(json_t *object);
