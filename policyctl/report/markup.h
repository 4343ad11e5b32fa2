/* The pieces of HTML that the page's sections share. Text from a record enters the page only
 * through markup_text, and never inside an attribute. */
#pragma once

#include "audit/summary_ledger.h"

/* Controls and direction overrides are spelt out, and the rest cannot reorder its neighbours. */
void markup_text(struct buf *out, struct slice text);

/* The same in an element of that class, cut if it is very long. `absent` stands in for no text. */
void markup_name(struct buf *out, const char *class, struct slice text, const char *absent);

/* Opens a table with a first column, and one for each figure in `mask`. */
void markup_table_start(struct buf *out, const char *title, unsigned mask);
void markup_table_end(struct buf *out);

/* A row is started, its first cell is written, and it is ended with its figures. */
void markup_row_start(struct buf *out);
void markup_row_end(struct buf *out, const struct figures *figures, unsigned mask);

/* A last row with `rest` and all that the ranking holds past `shown` rows, if that is anything. */
void markup_others(struct buf *out, const struct ranking *ranking, size_t shown,
                   struct figures rest, unsigned mask);

void markup_empty(struct buf *out, const char *sentence);
