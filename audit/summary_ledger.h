/* Sums by key in bounded memory. When a ledger is full it keeps the rows that lead in any one
 * figure and folds the rest into `others`, so its total is always exact. A key that was folded and
 * comes back starts from nothing, but is ranked as if it had all that it may have lost: a steady
 * key therefore outlasts any flood of keys that come once. The zeroed ledger is empty. */
#pragma once

#include "common/buf.h"
#include "common/table.h"

enum figure {
    FIGURE_CONNECTIONS, /* let through, as are the requests and DNS queries */
    FIGURE_FAILED,      /* connections whose destination could not be reached */
    FIGURE_REQUESTS,
    FIGURE_DNS_QUERIES,
    FIGURE_DENIALS,
    FIGURE_OBSERVED, /* denials that observe mode let through */
    FIGURE_BYTES_SENT,
    FIGURE_BYTES_RECEIVED,
    FIGURE_INJECTED,
    FIGURE_NOT_INJECTED,
    FIGURE_SCRUBBED,
    FIGURE_COUNT,
};

#define FIGURE_BIT(figure) (1U << (figure))

struct figures {
    uint64_t of[FIGURE_COUNT];
    unsigned unknown; /* a FIGURE_BIT for each whose 0 says nothing */
};

/* Stops at the largest number that JSON readers take, which only a forged record can reach. */
static inline uint64_t figure_sum(uint64_t a, uint64_t b)
{
    return a > INT64_MAX || b > INT64_MAX - a ? INT64_MAX : a + b;
}

void figures_add(struct figures *sum, const struct figures *more);

/* The sum of the figures in `mask`, a FIGURE_BIT for each. */
uint64_t figures_weight(const struct figures *figures, unsigned mask);

#define LEDGER_ROW_LIMIT 8192
#define LEDGER_PART_COUNT 8
#define LEDGER_PART_LIMIT 1024 /* a longer part of a key is cut here */

struct ledger_key {
    struct slice parts[LEDGER_PART_COUNT];
};

struct ledger_row {
    struct table_entry entry;
    struct ledger_key key;
    struct figures figures;
    struct figures doubt; /* the most that this key may have in `others` */
    int64_t last;         /* the latest time that was added */
    char bytes[];
};

struct ledger {
    struct table rows;
    struct figures others;
    struct figures doubt; /* for the next new row */
    bool folded;
    struct buf scratch;
};

void ledger_add(struct ledger *ledger, const struct ledger_key *key, const struct figures *figures,
                int64_t time);
void ledger_mark_unknown(struct ledger *ledger, unsigned mask);
void ledger_free(struct ledger *ledger);

struct ranking {
    const struct ledger_row **rows; /* valid until the ledger is next added to */
    size_t count;
};

/* The rows that have any of the figures in `mask`, heaviest first. A mask of 0 takes every row, in
 * the order of their keys. With `first_part`, only rows whose key starts with that part. */
struct ranking ledger_rank(const struct ledger *ledger, unsigned mask,
                           const struct slice *first_part);
void ranking_free(struct ranking *ranking);

#define AUTO_RANKING __attribute__((cleanup(ranking_free)))
