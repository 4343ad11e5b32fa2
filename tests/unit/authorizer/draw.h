/* Seeded choices, for the tests that make up policies. */
#pragma once

#include <stdlib.h>

static unsigned seed;

static inline size_t draw(size_t count)
{
    return (size_t)rand_r(&seed) % count;
}

#define PICK(...)                                                                                  \
    ((const char *[]){__VA_ARGS__})[draw(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]
