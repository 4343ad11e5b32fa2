#include "audit/summary_ledger.h"

#include <stdlib.h>

#include "common/alloc.h"

#define LEADERS 512 /* for each figure */

_Static_assert(LEADERS < LEDGER_ROW_LIMIT / FIGURE_COUNT, "folding must make room");

void figures_add(struct figures *sum, const struct figures *more)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        sum->of[i] = figure_sum(sum->of[i], more->of[i]);
    sum->unknown |= more->unknown;
}

uint64_t figures_weight(const struct figures *figures, unsigned mask)
{
    uint64_t weight = 0;
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        if (mask & FIGURE_BIT(i))
            weight = figure_sum(weight, figures->of[i]);
    }
    return weight;
}

static struct ledger_row *row_of(struct table_entry *entry)
{
    return CONTAINER_OF(entry, struct ledger_row, entry);
}

static uint64_t upper_bound(const struct ledger_row *row, size_t figure)
{
    return figure_sum(row->figures.of[figure], row->doubt.of[figure]);
}

static int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int compare_bounds(const void *a, const void *b)
{
    return descending(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Until at most LEADERS rows exceed it. */
static void raise_doubt(struct ledger *ledger, size_t figure)
{
    AUTO_FREE uint64_t *bounds = xcalloc(ledger->rows.count, sizeof *bounds);
    size_t count = 0;
    TABLE_EACH (entry, &ledger->rows) {
        uint64_t bound = upper_bound(row_of(entry), figure);
        if (bound > ledger->doubt.of[figure])
            bounds[count++] = bound;
    }
    if (count <= LEADERS)
        return;
    qsort(bounds, count, sizeof *bounds, compare_bounds);
    ledger->doubt.of[figure] = bounds[LEADERS];
}

static bool leads(const struct ledger *ledger, const struct ledger_row *row)
{
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        if (upper_bound(row, figure) > ledger->doubt.of[figure])
            return true;
    }
    return false;
}

static void fold(struct ledger *ledger)
{
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
        raise_doubt(ledger, figure);
    TABLE_EACH (entry, &ledger->rows) {
        struct ledger_row *row = row_of(entry);
        if (leads(ledger, row))
            continue;
        figures_add(&ledger->others, &row->figures);
        table_remove(&ledger->rows, entry);
        free(row);
    }
    ledger->folded = true;
}

/* The parts and then their lengths, so that no two keys have the same bytes. */
static struct slice flatten(const struct ledger_key *key, struct buf *out)
{
    uint16_t lengths[LEDGER_PART_COUNT];
    buf_truncate(out, 0);
    for (size_t i = 0; i < LEDGER_PART_COUNT; i++) {
        struct slice part = slice_head(key->parts[i], LEDGER_PART_LIMIT);
        buf_append(out, part);
        lengths[i] = (uint16_t)part.len;
    }
    buf_append(out, (struct slice){(const char *)lengths, sizeof lengths});
    return (struct slice){xcheck(out->failed ? NULL : out->data), buf_len(out)};
}

static struct ledger_row *add_row(struct ledger *ledger, const struct ledger_key *key,
                                  struct slice flat)
{
    if (ledger->rows.count == LEDGER_ROW_LIMIT)
        fold(ledger);
    struct ledger_row *row = xcalloc(1, sizeof *row + flat.len);
    memcpy(row->bytes, flat.ptr, flat.len);
    const char *next = row->bytes;
    for (size_t i = 0; i < LEDGER_PART_COUNT; i++) {
        row->key.parts[i] = (struct slice){next, min_size(key->parts[i].len, LEDGER_PART_LIMIT)};
        next += row->key.parts[i].len;
    }
    row->doubt = ledger->doubt;
    row->last = INT64_MIN;
    bool added = table_add(&ledger->rows, &row->entry, (struct slice){row->bytes, flat.len});
    return xcheck(added ? row : NULL);
}

void ledger_add(struct ledger *ledger, const struct ledger_key *key, const struct figures *figures,
                int64_t time)
{
    struct slice flat = flatten(key, &ledger->scratch);
    struct table_entry *found = table_find(&ledger->rows, flat);
    struct ledger_row *row = found ? row_of(found) : add_row(ledger, key, flat);
    figures_add(&row->figures, figures);
    if (time > row->last)
        row->last = time;
}

void ledger_mark_unknown(struct ledger *ledger, unsigned mask)
{
    ledger->others.unknown = mask;
    TABLE_EACH (entry, &ledger->rows)
        row_of(entry)->figures.unknown = mask;
}

void ledger_free(struct ledger *ledger)
{
    TABLE_EACH (entry, &ledger->rows) {
        table_remove(&ledger->rows, entry);
        free(row_of(entry));
    }
    table_free(&ledger->rows);
    buf_free(&ledger->scratch);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct ledger_row *a = *(const struct ledger_row *const *)left;
    const struct ledger_row *b = *(const struct ledger_row *const *)right;
    unsigned mask = *(const unsigned *)context;
    int order = descending(figures_weight(&a->figures, mask), figures_weight(&b->figures, mask));
    return order ? order : memcmp(a->bytes, b->bytes, min_size(a->entry.key.len, b->entry.key.len));
}

struct ranking ledger_rank(const struct ledger *ledger, unsigned mask,
                           const struct slice *first_part)
{
    const size_t size = sizeof(const struct ledger_row *);
    struct ranking ranking = {(const struct ledger_row **)xcalloc(ledger->rows.count + 1, size)};
    TABLE_EACH (entry, &ledger->rows) {
        const struct ledger_row *row = row_of(entry);
        if ((!mask || figures_weight(&row->figures, mask)) &&
            (!first_part || slice_equal(*first_part, row->key.parts[0])))
            ranking.rows[ranking.count++] = row;
    }
    qsort_r((void *)ranking.rows, ranking.count, size, compare_rows, &mask);
    return ranking;
}

void ranking_free(struct ranking *ranking)
{
    free((void *)ranking->rows);
}
