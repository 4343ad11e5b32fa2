#include "common/config_edit.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/config_file.h"
#include "common/config_splice.h"
#include "common/settings_table.h"
#include "common/text.h"

enum {
    USUAL_INDENT = 2,
};

/* How far a key's path leads into the file. */
struct place {
    const struct layout_node *parent; /* NULL if `node` is the root */
    const struct layout_node *node;
    const char *rest; /* the part of the key that `node` lacks; NULL if it is the key's value */
};

/* Of several ways, as "a.b" and "a" are for a.b, the one that leads furthest. */
static struct place locate(struct place here)
{
    struct place best = here;
    for (size_t i = 0; here.node->kind == LAYOUT_MAPPING && i < here.node->count; i++) {
        const struct layout_node *member = &here.node->members[i];
        size_t length = strlen(member->name);
        if (strcmp(here.rest, member->name) == 0)
            return (struct place){here.node, member, NULL};
        if (strncmp(here.rest, member->name, length) != 0 || here.rest[length] != '.')
            continue;
        struct place below = locate((struct place){here.node, member, here.rest + length + 1});
        if (!below.rest)
            return below;
        best = below.rest > best.rest ? below : best;
    }
    return best;
}

static bool needs_no_quotes(struct slice text, bool in_brackets)
{
    return text.len && slice_is_made_of(text, "./_-:") && text.ptr[0] != '-' &&
           text.ptr[0] != ':' &&
           (in_brackets ? !slice_has(text, ':') : text.ptr[text.len - 1] != ':');
}

/* Inside braces it is written as JSON, so that a JSON file stays one. */
static void append_value(struct buf *out, const json_t *value, bool in_braces)
{
    if (!json_is_array(value)) {
        if (!in_braces && json_is_string(value) && needs_no_quotes(json_slice(value), false))
            buf_append(out, json_slice(value));
        else
            json_append(out, value);
        return;
    }
    buf_append_byte(out, '[');
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        buf_append_string(out, i ? ", " : "");
        append_value(out, item, in_braces || !needs_no_quotes(json_slice(item), true));
    }
    buf_append_byte(out, ']');
}

static void append_flow_member(struct buf *out, const char *key, const json_t *value)
{
    const char *dot = strchr(key, '.');
    buf_printf(out, "\"%.*s\": ", (int)strcspn(key, "."), key);
    if (!dot) {
        append_value(out, value, true);
        return;
    }
    buf_append_byte(out, '{');
    append_flow_member(out, dot + 1, value);
    buf_append_byte(out, '}');
}

/* How far the file indents what it nests. */
static size_t indent_step(const struct splice *splice)
{
    const struct layout_node *root = &splice->layout->root;
    for (size_t i = 0; i < root->count; i++) {
        const struct layout_node *group = &root->members[i];
        if (group->kind != LAYOUT_MAPPING || group->flow)
            continue;
        size_t outer = splice_indent_at(splice, group->key.start);
        size_t inner = splice_indent_at(splice, group->members[0].key.start);
        if (inner > outer)
            return inner - outer;
    }
    return USUAL_INDENT;
}

static void append_block_member(struct splice *splice, const char *key, const json_t *value,
                                size_t indent)
{
    struct slice rest = slice_of(key);
    for (struct slice part; slice_next(&rest, '.', &part); indent += indent_step(splice)) {
        splice_new_line(splice, indent);
        buf_printf(splice->out, "%.*s:", SLICE_ARG(part));
    }
    buf_append_byte(splice->out, ' ');
    append_value(splice->out, value, false);
    splice_new_line(splice, 0);
}

static void add_in_braces(struct splice *splice, const struct layout_node *mapping, const char *key,
                          const json_t *value)
{
    if (mapping->count == 0) {
        splice_copy(splice, mapping->at.end - 1);
    } else {
        const struct layout_node *last = &mapping->members[mapping->count - 1];
        splice_copy(splice, last->at.end);
        buf_append_byte(splice->out, ',');
        if (layout_line_start(splice->layout, last->key.start) > mapping->at.start)
            splice_new_line(splice, splice_indent_at(splice, last->key.start));
        else
            buf_append_byte(splice->out, ' ');
    }
    append_flow_member(splice->out, key, value);
}

static void add_member(struct splice *splice, struct place place, const json_t *value)
{
    const struct layout_node *node = place.node;
    if (node->flow) {
        add_in_braces(splice, node, place.rest, value);
        return;
    }
    if (place.parent && place.parent->flow) {
        splice_replace(splice, node->at, SLICE("{"));
        append_flow_member(splice->out, place.rest, value);
        buf_append_byte(splice->out, '}');
        return;
    }
    size_t indent = 0;
    if (node->count) {
        indent = splice_indent_at(splice, node->members[0].key.start);
    } else {
        splice_replace(splice, node->at, SLICE("")); /* a null, if one is spelled out */
        if (place.parent)
            indent = splice_indent_at(splice, node->key.start) + indent_step(splice);
    }
    if (place.parent)
        splice_copy_line(splice, node->at.end);
    else
        splice_copy(splice, splice->layout->document_end);
    append_block_member(splice, place.rest, value, indent);
}

/* Items that stay keep their lines, and so their comments. */
static void replace_block_list(struct splice *splice, const struct layout_node *list,
                               const json_t *items)
{
    size_t indent = splice_indent_at(splice, list->members[0].at.start);
    size_t done = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct layout_node *old = &list->members[i];
        const char *wanted = json_string_value(json_array_get(items, done));
        if (wanted && old->text && strcmp(old->text, wanted) == 0) {
            splice_copy_line(splice, old->at.end);
            done++;
        } else {
            splice_remove_lines(splice, old->at);
        }
    }
    for (; done < json_array_size(items); done++) {
        splice_new_line(splice, indent);
        buf_append_string(splice->out, "- ");
        append_value(splice->out, json_array_get(items, done), false);
        splice_new_line(splice, 0);
    }
}

static void replace_value(struct splice *splice, struct place place, const json_t *value)
{
    const struct layout_node *node = place.node;
    bool block = node->count && !node->flow;
    if (block && node->kind == LAYOUT_LIST && json_array_size(value)) {
        replace_block_list(splice, node, value);
        return;
    }
    AUTO_BUF struct buf text = {0};
    if (block || node->at.start == node->at.end)
        buf_append_byte(&text, ' ');
    append_value(&text, value, place.parent->flow);
    if (!block) {
        splice_replace(splice, node->at, buf_slice(&text));
        return;
    }
    struct slice after_key = slice_skip(splice->layout->source.text, node->key.end);
    splice_copy(splice, node->key.end + slice_find(after_key, SLICE(":")) + 1);
    buf_append(splice->out, buf_slice(&text));
    splice_remove_lines(splice, (struct span){node->members[0].key.start, node->at.end});
}

/* A group goes with its only setting. */
static struct place widen(const struct layout_node *root, struct place place)
{
    for (size_t i = 0; place.parent->count == 1 && i < root->count; i++) {
        if (&root->members[i] == place.parent)
            return (struct place){root, place.parent, NULL};
    }
    return place;
}

/* libyaml refuses a `...` that has no document before it. */
static void remove_end_marker(struct splice *splice)
{
    size_t end = splice->layout->document_end;
    if (slice_starts_with(slice_skip(splice->layout->source.text, end), SLICE("...")))
        splice_remove_lines(splice, (struct span){end, end});
}

static void remove_member(struct splice *splice, struct place place)
{
    place = widen(&splice->layout->root, place);
    const struct layout_node *parent = place.parent;
    struct span span = {place.node->key.start, place.node->at.end};
    if (!parent->flow) {
        splice_remove_lines(splice, span);
        if (parent == &splice->layout->root && parent->count == 1)
            remove_end_marker(splice);
        return;
    }
    /* One of the commas beside it goes too. */
    size_t index = (size_t)(place.node - parent->members);
    if (index + 1 < parent->count)
        span.end = parent->members[index + 1].key.start;
    else if (index)
        span.start = parent->members[index - 1].at.end;
    else
        span.end = parent->at.end - 1;
    splice_replace(splice, span, SLICE(""));
}

/* What the text sets, as an object with flat keys; NULL if it cannot be read. */
static json_t *read_values(struct slice text, const char *name, struct error *err)
{
    AUTO_CONFIG_FILE struct config_file file = {0};
    if (!config_file_read(text, name, &file, err))
        return NULL;
    json_t *values = xcheck(json_object());
    for (size_t i = 0; i < file.count; i++) {
        if (!config_entry_is_blank(&file.entries[i]))
            json_object_set(values, file.entries[i].key, file.entries[i].value);
    }
    return values;
}

/* Whether `edited` gives the same `values`, but for the one change. */
static bool verify(json_t *values, struct slice edited, const char *name, const char *key,
                   json_t *value, struct error *err)
{
    if (value)
        json_object_set(values, key, value);
    else
        json_object_del(values, key);
    json_t *found = read_values(edited, name, err);
    bool same = json_equal(values, found);
    json_decref(found);
    return same || FAIL_INVALID(err,
                                "cannot change '%s' in %s without changing something else, as when "
                                "it is given twice or by an alias; edit the file by hand",
                                SHOWN(slice_of(key)), name);
}

static bool rewrite(struct slice text, const char *name, const char *key, json_t *value,
                    struct buf *out, struct error *err)
{
    AUTO_LAYOUT struct layout layout = {0};
    if (!layout_read(text, name, &layout, err))
        return false;
    struct splice splice = splice_begin(&layout, out);
    struct place place = locate((struct place){NULL, &layout.root, key});
    bool present = place.parent && !place.rest;
    if (present && value)
        replace_value(&splice, place, value);
    else if (present)
        remove_member(&splice, place);
    else if (value)
        add_member(&splice, place, value);
    else if (!setting_require(key, err))
        return false;
    splice_copy(&splice, layout.source.text.len);
    return true;
}

/* A NULL value unsets. */
static bool edit(struct slice text, const char *name, const char *key, json_t *value,
                 struct buf *out, struct error *err)
{
    AUTO_BUF struct buf edited = {0};
    json_t *values = read_values(text, name, err);
    bool ok = values && rewrite(text, name, key, value, &edited, err) &&
              verify(values, buf_slice(&edited), name, key, value, err);
    json_decref(values);
    if (!ok)
        return false;
    if (slice_starts_with(text, TEXT_BYTE_ORDER_MARK))
        buf_append(out, TEXT_BYTE_ORDER_MARK);
    buf_append(out, buf_slice(&edited));
    return !out->failed || FAIL(err, ERROR_INTERNAL, "no memory to edit %s", name);
}

/* What to write for a value that was typed and has parsed to `parsed`. Units and addresses keep the
 * user's spelling. */
static json_t *value_to_write(const struct setting *setting, struct slice typed, json_t *parsed)
{
    uint64_t number;
    if (setting->zero_word && (!typed.len || slice_equal_fold(typed, slice_of(setting->zero_word))))
        return json_string(setting->zero_word);
    if (json_is_boolean(parsed))
        return json_incref(parsed);
    if (slice_to_uint(typed, INT64_MAX, &number))
        return json_integer((json_int_t)number);
    if (!setting->type->list)
        return json_text(typed);
    json_t *items = json_array();
    for (struct slice item; slice_next(&typed, ',', &item);) {
        if (slice_trim(item).len)
            json_array_append_new(items, json_text(slice_trim(item)));
    }
    return items;
}

bool config_edit_set(struct slice text, const char *name, const char *key, const char *value,
                     struct buf *out, struct error *err)
{
    const struct setting *setting = setting_require(key, err);
    if (!setting)
        return false;
    struct slice typed = slice_trim(slice_of(value));
    struct settings scratch = {0};
    bool ok = setting_parse(setting, typed, name, &scratch, err);
    json_t *parsed = setting_to_json(setting, &scratch);
    setting_clear(setting, &scratch);
    /* Parsing makes a path absolute, which a URL and `none` are not. */
    bool may_be_path = setting->type == &setting_path || setting->type == &setting_location;
    if (ok && may_be_path && slice_starts_with(json_slice(parsed), SLICE("/")) &&
        typed.ptr[0] != '/')
        ok = FAIL_INVALID(err, "%s: '%s' is a relative path; give the absolute one", key,
                          SHOWN(typed));
    json_t *written = xcheck(value_to_write(setting, typed, parsed));
    ok = ok && edit(text, name, key, written, out, err);
    json_decref(written);
    json_decref(parsed);
    return ok;
}

bool config_edit_unset(struct slice text, const char *name, const char *key, struct buf *out,
                       struct error *err)
{
    if (setting_is_group(key))
        return setting_require(key, err) != NULL;
    return edit(text, name, key, NULL, out, err);
}
