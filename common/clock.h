/* The clocks. Times and durations are microseconds in an int64_t. */
#pragma once

#include "common/slice.h"

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define TIMESTAMP_SIZE sizeof "2026-10-08T12:00:00.000000Z"

/* Since 1970. It can jump, so use it only for what people and certificates read. */
int64_t clock_wall(void);

int64_t clock_monotonic(void);

/* Monotonic too, but it goes on while the machine is suspended. */
int64_t clock_since_boot(void);

/* RFC 3339 in UTC, with microseconds. Returns `out`. */
char *clock_format(int64_t wall, char out[TIMESTAMP_SIZE]);

/* RFC 3339, with any offset. Digits past microseconds are dropped. */
MUST_CHECK bool clock_parse(struct slice text, int64_t *wall);
