/* Unpredictable bytes from the kernel, and identifiers made of them. */
#pragma once

#include "common/base.h"

#define UUID_SIZE 37

void random_bytes(void *out, size_t count);

/* From `least` to `most`, near enough evenly to spread moments out. */
int64_t random_between(int64_t least, int64_t most);

/* `length` letters and digits and a terminator. */
void random_word(char *out, size_t length);

/* A version 4 UUID. Cheap enough for every request: it draws from a per-thread supply. */
void random_uuid(char out[UUID_SIZE]);
