#include "credstore/value.h"

#include "common/text.h"

bool secret_has_control(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        bool is_c1 = i > 0 && (uint8_t)text.ptr[i - 1] == 0xc2 && c < 0xa0;
        if (c < ' ' || c == 0x7f || is_c1)
            return true;
    }
    return false;
}

/* Base64 ends in '=' too, so the name must be in capitals and something must follow. */
static bool is_assignment(struct slice value)
{
    struct slice name, rest;
    if (slice_starts_with(value, SLICE("export ")))
        value = slice_skip(value, strlen("export "));
    if (!slice_cut(value, '=', &name, &rest) || !name.len || !rest.len || rest.ptr[0] == '=')
        return false;
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (c != '_' && (c < 'A' || c > 'Z') && !(i && ascii_is_digit(c)))
            return false;
    }
    return true;
}

const char *secret_value_doubt(struct slice value)
{
    const struct slice scheme = SLICE("Bearer ");
    if (slice_equal_fold(slice_head(value, scheme.len), scheme))
        return "starts with 'Bearer '";
    if (value.len > 1 && slice_has(SLICE("\"'"), value.ptr[0]) &&
        value.ptr[value.len - 1] == value.ptr[0])
        return "is wrapped in quotes";
    return is_assignment(value) ? "looks like NAME=VALUE" : NULL;
}
