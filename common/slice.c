#include "common/slice.h"

bool slice_is_made_of(struct slice s, const char *others)
{
    for (size_t i = 0; i < s.len; i++) {
        char c = s.ptr[i];
        if (!ascii_is_letter(c) && !ascii_is_digit(c) && !slice_has(slice_of(others), c))
            return false;
    }
    return true;
}

bool slice_has_control(struct slice s)
{
    for (size_t i = 0; i < s.len; i++) {
        if ((uint8_t)s.ptr[i] < ' ' || s.ptr[i] == 0x7f)
            return true;
    }
    return false;
}

bool slice_unbracket(struct slice *s)
{
    if (!slice_starts_with(*s, SLICE("[")) || !slice_ends_with(*s, SLICE("]")))
        return false;
    *s = slice_skip(slice_head(*s, s->len - 1), 1);
    return true;
}

bool slice_cut(struct slice s, char separator, struct slice *before, struct slice *after)
{
    const char *found = s.len ? memchr(s.ptr, separator, s.len) : NULL;
    size_t offset = found ? (size_t)(found - s.ptr) : s.len;
    *before = slice_head(s, offset);
    *after = slice_skip(s, offset + 1);
    return found != NULL;
}

bool slice_next(struct slice *rest, char separator, struct slice *item)
{
    if (!rest->ptr)
        return false;
    if (!slice_cut(*rest, separator, item, rest))
        *rest = (struct slice){0};
    return true;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice s)
{
    while (s.len && is_space(s.ptr[0]))
        s = slice_skip(s, 1);
    while (s.len && is_space(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

size_t slice_find(struct slice s, struct slice needle)
{
    if (needle.len == 0)
        return 0;
    const char *found = s.len >= needle.len ? memmem(s.ptr, s.len, needle.ptr, needle.len) : NULL;
    return found ? (size_t)(found - s.ptr) : SIZE_MAX;
}

bool slice_to_uint(struct slice s, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < s.len; i++) {
        if (!ascii_is_digit(s.ptr[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, s.ptr[i] - '0', &sum))
            return false;
    }
    if (s.len == 0 || sum > max)
        return false;
    *value = sum;
    return true;
}

bool slice_to_string(struct slice s, char *out, size_t size)
{
    if (s.len >= size || slice_has(s, '\0'))
        return false;
    if (s.len)
        memcpy(out, s.ptr, s.len);
    out[s.len] = '\0';
    return true;
}
