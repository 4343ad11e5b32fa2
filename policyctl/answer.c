#include "policyctl/answer.h"

#include <time.h>

#include "common/alloc.h"
#include "common/clock.h"

const char *answer_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long answer_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool answer_is(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

size_t answer_count(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

bool answer_equals(const json_t *object, const char *key, const char *text)
{
    return strcmp(answer_text(object, key), text) == 0;
}

void answer_append(struct buf *out, const json_t *value)
{
    size_t index = 0;
    const char *key;
    json_t *item;
    if (json_is_array(value)) {
        json_array_foreach (value, index, item) {
            buf_append_string(out, index ? "," : "");
            answer_append(out, item);
        }
    } else if (json_is_object(value)) {
        json_object_foreach ((json_t *)value, key, item) {
            buf_printf(out, "%s%s=", index++ ? "," : "", key);
            answer_append(out, item);
        }
    } else if (json_is_string(value)) {
        buf_append(out, json_slice(value));
    } else if (json_is_boolean(value)) {
        buf_append_string(out, json_is_true(value) ? "yes" : "no");
    } else if (json_is_number(value)) {
        json_append(out, value);
    }
}

void answer_add_cell(struct grid *grid, const json_t *object, const char *key)
{
    AUTO_BUF struct buf text = {0};
    answer_append(&text, json_object_get(object, key));
    grid_add(grid, STYLE_PLAIN, buf_len(&text) ? buf_string(&text) : "-");
}

void answer_add_rows(struct grid *grid, const json_t *objects, const char *keys)
{
    for (size_t i = 0; i < json_array_size(objects); i++) {
        for (struct slice rest = slice_of(keys), key; slice_next(&rest, ',', &key);) {
            AUTO_FREE char *name = xslicedup(key);
            answer_add_cell(grid, json_array_get(objects, i), name);
        }
    }
}

void answer_add_field(struct grid *grid, const char *label, const json_t *object, const char *key)
{
    AUTO_BUF struct buf text = {0};
    answer_append(&text, json_object_get(object, key));
    grid_add_field(grid, label, buf_string(&text));
}

void answer_append_span(struct buf *out, long long seconds)
{
    static const struct {
        int64_t length;
        char suffix;
    } units[] = {{DAY, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && seconds < units[unit].length / SECOND)
        unit++;
    buf_printf(out, "%lld%c", seconds / (units[unit].length / SECOND), units[unit].suffix);
}

void answer_add_age(struct grid *grid, const json_t *object, const char *key, int64_t now)
{
    struct tm then = {0};
    if (!strptime(answer_text(object, key), "%Y-%m-%dT%H:%M:%S", &then)) {
        answer_add_cell(grid, object, key);
        return;
    }
    AUTO_BUF struct buf age = {0};
    long long seconds = now / SECOND - timegm(&then);
    answer_append_span(&age, seconds > 0 ? seconds : 0);
    buf_append_string(&age, " ago");
    grid_add(grid, STYLE_PLAIN, buf_string(&age));
}
