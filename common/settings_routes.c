/* The types of the settings that say which way traffic goes. */
#include "common/settings_table.h"

static bool parse_parent(const struct setting_input *input, void *field, struct error *err)
{
    struct parent parent = {0};
    if (input->text.len && !parent_parse(input->text, &parent, err))
        return false;
    *(struct parent *)field = parent;
    return true;
}

static json_t *parent_to_json(const void *field)
{
    const struct parent *parent = field;
    char text[PARENT_TEXT_SIZE];
    return parent->kind ? json_string(parent_format(parent, true, text)) : json_null();
}

static void clear_parent(void *field)
{
    explicit_bzero(field, sizeof(struct parent));
}

static bool parse_bypass(const struct setting_input *input, void *field, struct error *err)
{
    return bypass_add(field, input->text, err);
}

static json_t *bypass_to_json(const void *field)
{
    const struct bypass_list *list = field;
    json_t *items = json_array();
    char text[CIDR_TEXT_SIZE];
    for (size_t i = 0; i < list->name_count; i++)
        json_array_append_new(items, json_string(list->names[i]));
    for (size_t i = 0; i < list->ranges.count; i++)
        json_array_append_new(items, json_string(cidr_format(&list->ranges.items[i], text)));
    return items;
}

static void clear_bypass(void *field)
{
    bypass_free(field);
}

const struct setting_type setting_parent = {"proxy URL", parse_parent, parent_to_json,
                                            clear_parent};
const struct setting_type setting_bypass = {"hosts", parse_bypass, bypass_to_json, clear_bypass,
                                            .list = true};
