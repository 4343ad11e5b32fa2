#include "common/block.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

enum {
    SMALLEST_SHIFT = 10,
    RANK_COUNT = 9, /* 1 KiB to 256 KiB */
    STOCK_BYTES_PER_RANK = 1 << 20,
};

struct spare {
    struct spare *next;
};

static _Thread_local struct {
    bool open;
    struct spare *first[RANK_COUNT];
    size_t bytes[RANK_COUNT];
} stock;

static _Thread_local int64_t balance;

static size_t rank_of(size_t size)
{
    if (size <= 1U << SMALLEST_SHIFT)
        return 0;
    return (size_t)(64 - __builtin_clzll(size - 1) - SMALLEST_SHIFT);
}

static void *take(size_t *size)
{
    size_t rank = rank_of(*size);
    if (rank >= RANK_COUNT)
        return malloc(*size);
    *size = (size_t)1 << (rank + SMALLEST_SHIFT);
    struct spare *spare = stock.first[rank];
    if (!spare)
        return malloc(*size);
    ASAN_UNPOISON_MEMORY_REGION(spare, *size);
    stock.first[rank] = spare->next;
    stock.bytes[rank] -= *size;
    return spare;
}

void *block_take(size_t *size)
{
    void *block = take(size);
    balance += block ? (int64_t)*size : 0;
    return block;
}

int64_t block_balance(void)
{
    return balance;
}

void block_give(void *block, size_t size)
{
    balance -= block ? (int64_t)size : 0;
    size_t rank = rank_of(size);
    if (!block || !stock.open || rank >= RANK_COUNT || stock.bytes[rank] >= STOCK_BYTES_PER_RANK) {
        free(block);
        return;
    }
    struct spare *spare = block;
    spare->next = stock.first[rank];
    stock.first[rank] = spare;
    stock.bytes[rank] += size;
    ASAN_POISON_MEMORY_REGION(block, size);
}

void block_stock_open(void)
{
    stock.open = true;
}

void block_stock_close(void)
{
    stock.open = false;
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        size_t size = (size_t)1 << (rank + SMALLEST_SHIFT);
        while (stock.first[rank])
            free(take(&size));
    }
}
