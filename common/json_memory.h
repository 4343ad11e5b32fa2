/* jansson's allocator. When an allocation fails, jansson's parser and encoder can drop a byte and
 * go on, and a list that could not grow merely lacks the item. So running out follows
 * common/alloc.h. */
#pragma once

#include <jansson.h>

#include "common/slice.h"

/* From now on running out ends the process, and all that jansson frees is wiped, since requests and
 * answers may hold a secret. Call it before any thread starts; a second call does nothing. */
void json_memory_install(void);

/* This thread serves guests and checks every result, so running out only fails the call. */
void json_memory_tolerate_failure(void);

/* json_loadb, which gives NULL if any of its allocations failed. */
json_t *json_memory_load(struct slice text, size_t flags, json_error_t *fault);
