/* A kit's declarations of args, and the value that each one gets. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "rules/kit/reader.h"

enum {
    ARG_LIMIT = 256,
    MATCH_LIMIT = 100000,
    MATCH_HEAP_KIB = 4096,
};

static const struct kit_field declaration_fields[] = {
    {"default"}, {"required", KIT_BOOL}, {"enum", KIT_LIST}, {"pattern", KIT_TEXT},
    {"env"},     {"buildArg"},           {"description"},    {0},
};

/* A scalar as a new string, or NULL. */
static json_t *scalar_text(const json_t *value)
{
    if (json_is_integer(value))
        return xcheck(json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    if (json_is_boolean(value))
        return xcheck(json_string(json_is_true(value) ? "true" : "false"));
    return json_is_string(value) ? xcheck(json_deep_copy(value)) : NULL;
}

static bool check_enum(struct kit_reader *reader, struct kit_node arg, struct slice value)
{
    struct kit_node choices = kit_member(arg, "enum");
    if (json_is_array(choices.value) && !kit_count(choices))
        return KIT_FAIL(reader, choices,
                        "arg '%s' has an empty enum; list its choices, or leave enum out",
                        SHOWN(slice_of(arg.key)));
    AUTO_BUF struct buf listed = {0};
    for (size_t i = 0; i < kit_count(choices); i++) {
        json_auto_t *choice = scalar_text(kit_item(choices, i).value);
        if (choice && slice_equal(json_slice(choice), value))
            return true;
        buf_printf(&listed, "%s%.*s", i ? ", " : "", SLICE_ARG(json_slice(choice)));
    }
    return !kit_count(choices) ||
           KIT_FAIL(reader, choices, "arg '%s' cannot be '%s'; choose one of %s",
                    SHOWN(slice_of(arg.key)), SHOWN(value), SHOWN(buf_slice(&listed)));
}

static int match(const pcre2_code *code, struct slice value)
{
    pcre2_match_data *data = xcheck(pcre2_match_data_create(1, NULL));
    pcre2_match_context *limits = xcheck(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(limits, MATCH_LIMIT);
    pcre2_set_heap_limit(limits, MATCH_HEAP_KIB);
    int result = pcre2_match(code, (PCRE2_SPTR)value.ptr, value.len, 0, 0, data, limits);
    pcre2_match_context_free(limits);
    pcre2_match_data_free(data);
    return result;
}

static bool check_pattern(struct kit_reader *reader, struct kit_node arg, struct slice value)
{
    struct kit_node node = kit_member(arg, "pattern");
    struct slice pattern = json_slice(node.value);
    if (!pattern.len)
        return true;
    int fault = 0;
    size_t offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.ptr, pattern.len,
                      PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C,
                      &fault, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(fault, cause, sizeof cause);
        return KIT_FAIL(reader, node, "'%s' is not a regular expression: %s; mend it at byte %zu",
                        SHOWN(pattern), (const char *)cause, offset);
    }
    int result = match(code, value);
    pcre2_code_free(code);
    if (result == PCRE2_ERROR_NOMATCH)
        return KIT_FAIL(reader, node, "arg '%s' cannot be '%s'; give a value that matches %s",
                        SHOWN(slice_of(arg.key)), SHOWN(value), SHOWN(pattern));
    return result >= 0 ||
           KIT_FAIL(reader, node, "the pattern of arg '%s' takes too many steps; simplify it",
                    SHOWN(slice_of(arg.key)));
}

/* YAML also ends a line at U+0085, U+2028 and U+2029. */
static bool breaks_lines(struct slice value)
{
    static const char *const breaks[] = {"\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    for (size_t i = 0; i < COUNT_OF(breaks); i++) {
        if (slice_find(value, slice_of(breaks[i])) != SIZE_MAX)
            return true;
    }
    return slice_has_control(value);
}

static bool resolve(struct kit_reader *reader, struct kit_node arg, const json_t *given)
{
    const char *name = SHOWN(slice_of(arg.key));
    struct kit_node fallback = kit_member(arg, "default");
    if (!kit_check(reader, arg, declaration_fields))
        return false;
    if (fallback.value && json_is_true(kit_member(arg, "required").value))
        return KIT_FAIL(reader, arg, "arg '%s' is required and has a default; keep one", name);
    if (!given && !fallback.value)
        return KIT_FAIL(reader, arg, "arg '%s' needs a value; add --kit-arg %s=VALUE", name, name);
    json_t *value = scalar_text(given ? given : fallback.value);
    if (!value)
        return KIT_FAIL(reader, arg, "the value of arg '%s' must be text; put it in quotes", name);
    json_object_set_new(reader->args, arg.key, value);
    if (given && reader->version < 3 && breaks_lines(json_slice(value)))
        return KIT_FAIL(reader, arg,
                        "the value of arg '%s' has a line break or another control character, "
                        "which would change the kit's structure; remove it",
                        name);
    return check_enum(reader, arg, json_slice(value)) &&
           check_pattern(reader, arg, json_slice(value));
}

static bool refuse_undeclared(struct kit_reader *reader, struct kit_node args, const char *given)
{
    const char *name;
    json_t *value;
    struct text_suggestion suggestion = {.typed = given};
    json_object_foreach (args.value, name, value)
        text_suggest(&suggestion, name);
    if (suggestion.nearest)
        return FAIL_INVALID(reader->err, "%s declares no arg '%s'; did you mean '%s'?",
                            reader->origin, SHOWN(slice_of(given)),
                            SHOWN(slice_of(suggestion.nearest)));
    return FAIL_INVALID(reader->err, "%s declares no arg '%s'; leave that --kit-arg out",
                        reader->origin, SHOWN(slice_of(given)));
}

bool kit_resolve_args(struct kit_reader *reader, const struct kit_source *source)
{
    const char *name;
    json_t *value;
    struct kit_node args = kit_member(kit_root(reader), "args");
    if (!kit_expect(reader, args, KIT_MAPPING))
        return false;
    if (json_object_size(args.value) > ARG_LIMIT)
        return KIT_FAIL(reader, args, "the kit passes the limit of %d args; remove some",
                        ARG_LIMIT);
    json_object_foreach ((json_t *)source->args, name, value) {
        if (!source->shares_args && !json_object_get(args.value, name))
            return refuse_undeclared(reader, args, name);
    }
    json_object_foreach (args.value, name, value) {
        if (!resolve(reader, kit_member(args, name), json_object_get(source->args, name)))
            return false;
    }
    return true;
}
