/* Reading an answer for display. A key that is absent or of another type reads as empty, so an
 * answer from another release of the daemon still renders. */
#pragma once

#include "common/json.h"
#include "policyctl/grid.h"

const char *answer_text(const json_t *object, const char *key);
long long answer_number(const json_t *object, const char *key);
bool answer_is(const json_t *object, const char *key);
size_t answer_count(const json_t *object, const char *key);
bool answer_equals(const json_t *object, const char *key, const char *text);

/* Appends any value in words: a list with commas, an object as KEY=VALUE, true as "yes". */
void answer_append(struct buf *out, const json_t *value);

/* A cell with that value, or "-" if it is empty. */
void answer_add_cell(struct grid *grid, const json_t *object, const char *key);

/* A row of such cells for each object. `keys` are separated by commas, as the titles are. */
void answer_add_rows(struct grid *grid, const json_t *objects, const char *keys);

/* A labelled row with that value, unless it is empty. */
void answer_add_field(struct grid *grid, const char *label, const json_t *object, const char *key);

/* A cell that says how long before `now` that time was. */
void answer_add_age(struct grid *grid, const json_t *object, const char *key, int64_t now);

/* Appends a span of time in its largest whole unit: "5s", "3m", "2h" or "9d". */
void answer_append_span(struct buf *out, long long seconds);

/* What follows a noun for that many of it. */
static inline const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}
