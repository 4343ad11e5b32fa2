#include "proxyd/control/learn_paths.h"

#include <stdlib.h>

#include "proxyd/control/call.h"
#include "rules/path.h"

enum {
    MOST_SIBLINGS = 20,  /* paths that differ in one segment, before that becomes `*` */
    MOST_PATTERNS = 200, /* of one rule, before whole folders become `**` */
    SHORTEST_HEX_ID = 16,
    DEEPEST_WIDENING = 16,
};

/* Writes a wider pattern, changed at the segment `depth`. False if there is none. */
typedef bool widening(struct slice pattern, size_t depth, struct buf *out);

/* Finds a segment, with its leading slash. */
static bool find_segment(struct slice pattern, size_t depth, struct slice *segment)
{
    struct slice rest = slice_skip(pattern, 1);
    for (size_t i = 0; i <= depth; i++) {
        if (!slice_next(&rest, '/', segment))
            return false;
    }
    if (!segment->len)
        return false;
    *segment = (struct slice){segment->ptr - 1, segment->len + 1};
    return true;
}

/* A `*` does not cover a segment that some servers split in two. */
static bool widen_segment(struct slice pattern, size_t depth, struct buf *out)
{
    struct slice segment;
    if (!find_segment(pattern, depth, &segment) || path_habits(segment))
        return false;
    size_t start = (size_t)(segment.ptr - pattern.ptr);
    buf_append(out, slice_head(pattern, start));
    buf_append_string(out, "/*");
    buf_append(out, slice_skip(pattern, start + segment.len));
    return true;
}

static bool widen_folder(struct slice pattern, size_t depth, struct buf *out)
{
    struct slice segment;
    if (!find_segment(pattern, depth, &segment))
        return false;
    buf_append(out, slice_head(pattern, (size_t)(segment.ptr - pattern.ptr)));
    buf_append_string(out, "/**");
    return buf_len(out) <= PATH_PATTERN_LIMIT;
}

/* A number, a UUID or a hash. A number that starts a path is more often an API's version. */
static bool is_id(struct slice text, size_t depth)
{
    size_t digits = 0, hex_digits = 0;
    for (size_t i = 0; i < text.len; i++) {
        digits += ascii_is_digit(text.ptr[i]);
        hex_digits += ascii_hex_value(text.ptr[i]) >= 0;
        if (ascii_hex_value(text.ptr[i]) < 0 && text.ptr[i] != '-')
            return false;
    }
    return (digits == text.len && depth > 0) || (digits && hex_digits >= SHORTEST_HEX_ID);
}

static bool widen_id(struct slice pattern, size_t depth, struct buf *out)
{
    struct slice segment;
    return find_segment(pattern, depth, &segment) && is_id(slice_skip(segment, 1), depth) &&
           widen_segment(pattern, depth, out);
}

/* Replaces the patterns that share a wider one with it, where there are more than `most`. */
static void merge(json_t *patterns, widening *widen, size_t depth, size_t most)
{
    json_auto_t *groups = JSON_PACK("{}");
    AUTO_BUF struct buf wider = {0};
    const char *key;
    json_t *value;
    json_object_foreach (patterns, key, value) {
        buf_truncate(&wider, 0);
        if (!widen(slice_of(key), depth, &wider))
            continue;
        if (!json_object_get(groups, buf_string(&wider)))
            json_put(groups, buf_string(&wider), JSON_PACK("[]"));
        json_push(json_object_get(groups, buf_string(&wider)), json_string(key));
    }
    json_object_foreach (groups, key, value) {
        if (json_array_size(value) <= most)
            continue;
        for (size_t i = 0; i < json_array_size(value); i++)
            json_object_del(patterns, json_string_value(json_array_get(value, i)));
        json_put(patterns, key, json_true());
    }
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

json_t *learn_sorted_keys(json_t *object)
{
    AUTO_FREE const char **keys = xcalloc(json_object_size(object), sizeof *keys);
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    qsort(keys, count, sizeof *keys, compare_texts);
    json_t *sorted = JSON_PACK("[]");
    for (size_t i = 0; i < count; i++)
        json_push(sorted, json_string(keys[i]));
    return sorted;
}

json_t *learn_paths(json_t *literals, bool widen)
{
    json_auto_t *patterns = xcheck(json_copy(literals));
    size_t deepest = widen ? DEEPEST_WIDENING : 0;
    for (size_t depth = 0; depth < deepest; depth++)
        merge(patterns, widen_id, depth, 0);
    for (size_t depth = deepest; depth-- > 0;)
        merge(patterns, widen_segment, depth, MOST_SIBLINGS);
    for (size_t depth = deepest; depth-- > 0 && json_object_size(patterns) > MOST_PATTERNS;)
        merge(patterns, widen_folder, depth, MOST_SIBLINGS);
    return learn_sorted_keys(patterns);
}
