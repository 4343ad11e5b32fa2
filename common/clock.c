#include "common/clock.h"

#include <string.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_since_boot(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

char *clock_format(int64_t wall, char out[TIMESTAMP_SIZE])
{
    /* Every record has a timestamp, so the calendar is worked out only once a second. */
    static _Thread_local char text[TIMESTAMP_SIZE];
    static _Thread_local time_t text_second = -1;
    const int64_t year_10000 = 253402300800 * SECOND;
    wall = wall < 0 ? 0 : wall >= year_10000 ? year_10000 - 1 : wall;
    time_t second = wall / SECOND;
    if (second != text_second) {
        struct tm parts;
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.000000Z", gmtime_r(&second, &parts));
        text_second = second;
    }
    memcpy(out, text, sizeof text);
    char *digit = out + sizeof text - sizeof "0Z";
    for (int64_t fraction = wall % SECOND; fraction; fraction /= 10)
        *digit-- = (char)('0' + fraction % 10);
    return out;
}

/* `digits` digits, and then one of the bytes in `ends` unless that is empty. */
static bool take_part(struct slice *text, size_t digits, const char *ends, int *value)
{
    uint64_t number;
    if (text->len < digits + (*ends != '\0') ||
        !slice_to_uint(slice_head(*text, digits), 9999, &number) ||
        (*ends && !slice_has(slice_of(ends), text->ptr[digits])))
        return false;
    *value = (int)number;
    *text = slice_skip(*text, digits + (*ends != '\0'));
    return true;
}

static int64_t take_fraction(struct slice *text)
{
    int64_t fraction = 0;
    if (text->len < 2 || text->ptr[0] != '.' || !ascii_is_digit(text->ptr[1]))
        return 0;
    *text = slice_skip(*text, 1);
    for (int64_t unit = SECOND / 10; text->len && ascii_is_digit(text->ptr[0]); unit /= 10) {
        fraction += (text->ptr[0] - '0') * unit;
        *text = slice_skip(*text, 1);
    }
    return fraction;
}

static bool read_offset(struct slice text, int64_t *offset)
{
    int hours;
    int minutes;
    bool west = slice_starts_with(text, SLICE("-"));
    *offset = 0;
    if (!west && !slice_starts_with(text, SLICE("+")))
        return slice_equal_fold(text, SLICE("z"));
    text = slice_skip(text, 1);
    if (!take_part(&text, 2, ":", &hours) || !take_part(&text, 2, "", &minutes))
        return false;
    *offset = (west ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
    return text.len == 0 && hours < 24 && minutes < 60;
}

bool clock_parse(struct slice text, int64_t *wall)
{
    struct tm parts = {0};
    int64_t offset;
    if (!take_part(&text, 4, "-", &parts.tm_year) || !take_part(&text, 2, "-", &parts.tm_mon) ||
        !take_part(&text, 2, "Tt ", &parts.tm_mday) || !take_part(&text, 2, ":", &parts.tm_hour) ||
        !take_part(&text, 2, ":", &parts.tm_min) || !take_part(&text, 2, "", &parts.tm_sec))
        return false;
    int64_t fraction = take_fraction(&text);
    parts.tm_year -= 1900;
    parts.tm_mon--;
    const struct tm given = parts;
    time_t seconds = timegm(&parts); /* which carries over what is out of range */
    if (!read_offset(text, &offset) || parts.tm_mon != given.tm_mon ||
        parts.tm_mday != given.tm_mday || parts.tm_hour != given.tm_hour ||
        parts.tm_min != given.tm_min)
        return false;
    *wall = seconds * SECOND + fraction - offset;
    return true;
}
