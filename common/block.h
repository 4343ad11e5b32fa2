/* The memory behind buffers and arenas. Each thread keeps a bounded stock of freed blocks, so an
 * idle connection can give its memory back and a busy one still never reaches malloc. */
#pragma once

#include "common/base.h"

/* Rounds `*size` up to the block's real size. NULL when memory has run out. */
MUST_CHECK void *block_take(size_t *size);

/* `size` is what block_take set. Any thread may give a block back. */
void block_give(void *block, size_t size);

/* The bytes that this thread has taken, less those that it has given back. */
int64_t block_balance(void);

/* Turns this thread's stock on, or frees it and turns it off. It starts off. */
void block_stock_open(void);
void block_stock_close(void);
