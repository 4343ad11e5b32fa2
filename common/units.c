#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/text.h"

#define TOO_LARGE ((uint64_t)INT64_MAX + 1)

enum {
    MOST_DECIMALS = 6,
};

struct unit {
    const char *name;
    uint64_t worth;
};

/* Largest first, which formatting relies on. */
static const struct unit duration_units[] = {
    {"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", MILLISECOND}, {"us", 1}, {0},
};

static const struct unit size_units[] = {
    {"TiB", UINT64_C(1) << 40},
    {"TB", 1000000000000},
    {"GiB", 1024 * MIB},
    {"GB", 1000000000},
    {"MiB", MIB},
    {"MB", 1000000},
    {"KiB", KIB},
    {"kB", 1000},
    {"B", 1},
    {"", 1},
    {0},
};

static struct slice take_while(struct slice *rest, bool (*belongs)(char))
{
    size_t length = 0;
    while (length < rest->len && belongs(rest->ptr[length]))
        length++;
    struct slice taken = slice_head(*rest, length);
    *rest = slice_skip(*rest, length);
    return taken;
}

/* At most TOO_LARGE. What a fraction leaves below the smallest unit is dropped. */
static uint64_t amount_of(struct slice whole, struct slice decimals, uint64_t worth)
{
    uint64_t count;
    if (!slice_to_uint(whole, INT64_MAX / worth, &count))
        return TOO_LARGE;
    uint64_t numerator = 0;
    uint64_t denominator = 1;
    for (size_t i = 0; i < decimals.len; i++) {
        numerator = numerator * 10 + (uint64_t)(decimals.ptr[i] - '0');
        denominator *= 10;
    }
    uint64_t amount = count * worth + numerator * worth / denominator;
    return amount < TOO_LARGE ? amount : TOO_LARGE;
}

/* Takes a number and its unit off the front of `rest`. */
static bool take_amount(struct slice *rest, const struct unit *units,
                        bool (*same)(struct slice, struct slice), uint64_t *amount)
{
    struct slice whole = take_while(rest, ascii_is_digit);
    struct slice decimals = {0};
    if (slice_starts_with(*rest, SLICE("."))) {
        *rest = slice_skip(*rest, 1);
        decimals = take_while(rest, ascii_is_digit);
        if (decimals.len == 0 || decimals.len > MOST_DECIMALS)
            return false;
    }
    *rest = slice_trim(*rest);
    struct slice name = take_while(rest, ascii_is_letter);
    *rest = slice_trim(*rest);
    while (units->name && !same(name, slice_of(units->name)))
        units++;
    if (!units->name || whole.len == 0 || (decimals.len && units->worth == 1))
        return false;
    *amount = amount_of(whole, decimals, units->worth);
    return true;
}

bool duration_parse(struct slice text, int64_t *duration, struct error *err)
{
    struct slice rest = slice_trim(text);
    if (slice_equal(rest, SLICE("0")))
        rest = SLICE("0s");
    uint64_t sum = 0;
    do {
        uint64_t amount;
        /* Case matters here, since "1M" could mean a month. */
        if (!take_amount(&rest, duration_units, slice_equal, &amount))
            return FAIL_INVALID(err,
                                "'%s' is not a duration; write a number and a unit (ms, s, m, h or "
                                "d), like 30s or 1h30m",
                                SHOWN(text));
        sum += amount;
        if (sum >= TOO_LARGE)
            return FAIL_INVALID(err, "'%s' is too long a duration; write a shorter one",
                                SHOWN(text));
    } while (rest.len);
    *duration = (int64_t)sum;
    return true;
}

char *duration_format(int64_t duration, char out[UNITS_TEXT_SIZE])
{
    INVARIANT(duration >= 0);
    uint64_t rest = (uint64_t)duration;
    size_t used = 0;
    memcpy(out, "0", sizeof "0");
    for (const struct unit *unit = duration_units; unit->name; unit++) {
        if (rest >= unit->worth)
            used += (size_t)snprintf(out + used, UNITS_TEXT_SIZE - used, "%" PRIu64 "%s",
                                     rest / unit->worth, unit->name);
        rest %= unit->worth;
    }
    return out;
}

bool size_parse(struct slice text, uint64_t *size, struct error *err)
{
    struct slice rest = slice_trim(text);
    uint64_t amount;
    if (!take_amount(&rest, size_units, slice_equal_fold, &amount) || rest.len)
        return FAIL_INVALID(err,
                            "'%s' is not a size; write a number of bytes, or one with a unit (KiB, "
                            "MiB or GiB), like 64KiB",
                            SHOWN(text));
    if (amount == TOO_LARGE)
        return FAIL_INVALID(err, "'%s' is too large a size; write a smaller one", SHOWN(text));
    *size = amount;
    return true;
}

char *size_format(uint64_t size, char out[UNITS_TEXT_SIZE])
{
    const struct unit *unit = size_units;
    while (unit->worth >= KIB && (size < unit->worth || size % unit->worth))
        unit++;
    if (unit->worth < KIB)
        (void)snprintf(out, UNITS_TEXT_SIZE, "%" PRIu64, size);
    else
        (void)snprintf(out, UNITS_TEXT_SIZE, "%" PRIu64 "%s", size / unit->worth, unit->name);
    return out;
}
