/* JSON written with single quotes, which C strings can hold without escapes. */
#pragma once

#include "tests/unit/unit.h"

#include "common/alloc.h"
#include "common/json.h"

static inline json_t *quoted_json(const char *quoted)
{
    AUTO_FREE char *text = xstrdup(quoted);
    struct error err;
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_parse(slice_of(text), &err);
    assert_ok(value != NULL, &err);
    return value;
}
