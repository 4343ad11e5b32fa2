#include "common/fields.h"

bool fields_add(struct fields *fields, struct arena *arena, struct slice name, struct slice value)
{
    if (fields->count == fields->capacity) {
        size_t capacity = max_size(16, 2 * fields->capacity);
        struct field *items = arena_alloc(arena, capacity * sizeof *items);
        if (!items)
            return false;
        if (fields->count)
            memcpy(items, fields->items, fields->count * sizeof *items);
        fields->items = items;
        fields->capacity = capacity;
    }
    fields->items[fields->count++] = (struct field){name, value};
    return true;
}

bool fields_copy(struct fields *fields, struct arena *arena, const struct fields *from)
{
    for (size_t i = 0; i < from->count; i++) {
        struct field field = from->items[i];
        if (!arena_keep(arena, &field.name) || !arena_keep(arena, &field.value) ||
            !fields_add(fields, arena, field.name, field.value))
            return false;
        fields->items[fields->count - 1].sensitive = field.sensitive;
    }
    return true;
}

static void remove_from(struct fields *fields, size_t first, struct slice name)
{
    size_t kept = first;
    for (size_t i = first; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

bool fields_set(struct fields *fields, struct arena *arena, struct slice name, struct slice value)
{
    struct field *first = fields_find(fields, name);
    if (!first)
        return fields_add(fields, arena, name, value);
    first->value = value;
    remove_from(fields, (size_t)(first - fields->items) + 1, name);
    return true;
}

struct field *fields_find(const struct fields *fields, struct slice name)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_fold(fields->items[i].name, name))
            return &fields->items[i];
    }
    return NULL;
}

size_t fields_size(const struct fields *fields)
{
    size_t size = 0;
    for (size_t i = 0; i < fields->count; i++)
        size += fields->items[i].name.len + fields->items[i].value.len + strlen(": \r\n");
    return size;
}

void fields_remove(struct fields *fields, struct slice name)
{
    remove_from(fields, 0, name);
}

bool fields_have_token(const struct fields *fields, struct slice name, struct slice token)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            continue;
        struct slice rest = fields->items[i].value;
        struct slice item;
        while (slice_next(&rest, ',', &item)) {
            if (slice_equal_fold(slice_trim(item), token))
                return true;
        }
    }
    return false;
}

static bool is_token_byte(char c)
{
    char lower = (char)(c | 0x20);
    if ((lower >= 'a' && lower <= 'z') || c == '-' || ascii_is_digit(c))
        return true;
    return slice_has(SLICE("!#$%&'*+.^_`|~"), c);
}

bool field_is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!is_token_byte(text.ptr[i]))
            return false;
    }
    return text.len > 0;
}

bool field_is_value(struct slice text)
{
    bool control = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        control |= (c < 0x20 && c != '\t') || c == 0x7f;
    }
    return !control;
}

bool field_is_spelling_of(struct slice name, struct slice known)
{
    if (name.len != known.len)
        return false;
    for (size_t i = 0; i < name.len; i++) {
        if ((name.ptr[i] == '_' ? '-' : ascii_lower(name.ptr[i])) != known.ptr[i])
            return false;
    }
    return true;
}
