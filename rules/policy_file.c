#include "rules/policy_file.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/text.h"

enum {
    NAME_LIMIT = 128,
};

bool policy_file_blame(const struct policy_file *file, size_t line, struct error *err)
{
    return FAIL_PREFIX(err, "%s:%zu", file->path, line);
}

static struct slice first_quotation(const char *message)
{
    struct slice before, rest, quoted;
    slice_cut(slice_of(message), '\'', &before, &rest);
    slice_cut(rest, '\'', &quoted, &before);
    return quoted;
}

static bool is_text(const json_t *value, struct slice text)
{
    return json_is_string(value) && slice_equal(json_slice(value), text);
}

/* A message about a mapping quotes the key, the value or the item that is at fault. This finds its
 * line, or gives 0. */
static size_t find_quoted(const struct yaml_document *document, const json_t *object,
                          const struct error *err)
{
    struct slice quoted = first_quotation(err->message);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (slice_equal(slice_of(key), quoted) || is_text(value, quoted))
            return yaml_key_line(document, object, key);
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (is_text(json_array_get(value, i), quoted))
                return yaml_item_line(document, value, i);
        }
    }
    return 0;
}

/* `line` is the mapping's own. Always false. */
static bool blame_member(const struct policy_file *file, const struct yaml_document *document,
                         const json_t *object, size_t line, struct error *err)
{
    size_t nearer = find_quoted(document, object, err);
    return policy_file_blame(file, nearer ? nearer : line, err);
}

/* In a list of thousands the line matters most, so it does not rest on the message's wording. */
static bool check_resources(const struct policy_file *file, const struct yaml_document *definition,
                            size_t line, struct error *err)
{
    const json_t *resources = json_object_get(definition->root, "resources");
    for (size_t i = 0; i < json_array_size(resources); i++) {
        const json_t *item = json_array_get(resources, i);
        char text[RESOURCE_TEXT_SIZE];
        if (!json_is_string(item))
            error_set(err, ERROR_INVALID, "a resource must be text; put it in quotes");
        else if (rule_resource_text(json_slice(item), text, err))
            continue;
        size_t nearer = yaml_item_line(definition, resources, i);
        return policy_file_blame(file, nearer ? nearer : line, err);
    }
    return true;
}

static bool note_id(struct policy_file *file, const char *id, size_t line, struct error *err)
{
    const json_t *earlier = json_object_get(file->given_ids, id);
    if (earlier)
        return FAIL_INVALID(err, "%s:%zu: the id '%s' is repeated from line %u; change one",
                            file->path, line, id, file->lines[json_integer_value(earlier)]);
    if (!file->given_ids)
        file->given_ids = xcheck(json_object());
    json_object_set_new_nocheck(file->given_ids, id,
                                xcheck(json_integer((json_int_t)file->rule_count - 1)));
    return true;
}

bool policy_file_add(struct policy_file *file, const struct yaml_document *definition, size_t line,
                     struct error *err)
{
    const struct provenance provenance = {.source = RULE_GLOBAL,
                                          .created_via = CREATED_VIA_PROVISIONED};
    if (!json_is_object(definition->root))
        return FAIL_INVALID(err,
                            "%s:%zu: this is no rule; write one as {decision: allow, resources: "
                            "[example.com]}",
                            file->path, line);
    struct rule *rule = rule_from_json(definition->root, provenance, err);
    if (!rule)
        return check_resources(file, definition, line, err) &&
               blame_member(file, definition, definition->root, line, err);
    file->rules = xgrow(file->rules, file->rule_count, sizeof(struct rule *));
    file->lines = xgrow(file->lines, file->rule_count, sizeof *file->lines);
    file->rules[file->rule_count] = rule;
    file->lines[file->rule_count++] = (uint32_t)line;
    return !json_is_string(json_object_get(definition->root, "id")) ||
           note_id(file, rule->id, line, err);
}

static bool take_rule(void *file, const struct yaml_document *item, size_t line, struct error *err)
{
    return policy_file_add(file, item, line, err);
}

static bool read_test(const json_t *object, struct policy_test *test, struct error *err)
{
    const char *expect = NULL, *text = NULL;
    if (!JSON_READ(object, err, {"target", JSON_KIND_STRING, &text, true},
                   {"expect", JSON_KIND_STRING, &expect, true}, {"method", JSON_KIND_STRING, &text},
                   {"sandbox", JSON_KIND_STRING, &text}, {"protocol", JSON_KIND_STRING, &text},
                   {"address", JSON_KIND_STRING, &text}))
        return false;
    test->expects_allow = strcmp(expect, "allow") == 0;
    if (!test->expects_allow && strcmp(expect, "deny") != 0)
        return FAIL_INVALID(err, "'%s' is nothing to expect; write allow or deny",
                            SHOWN(slice_of(expect)));
    test->question = xcheck(json_copy((json_t *)object));
    json_object_del(test->question, "expect");
    return true;
}

static bool read_tests(struct policy_file *file, const struct yaml_document *document,
                       const json_t *tests, struct error *err)
{
    file->tests = xcalloc(json_array_size(tests), sizeof *file->tests);
    for (size_t i = 0; i < json_array_size(tests); i++) {
        struct policy_test *test = &file->tests[file->test_count++];
        test->line = yaml_item_line(document, tests, i);
        if (!read_test(json_array_get(tests, i), test, err))
            return blame_member(file, document, json_array_get(tests, i), test->line, err);
    }
    return true;
}

/* With no colon, it can never be a kit's. */
static bool check_name(struct slice name, struct error *err)
{
    return (name.len > 0 && name.len <= NAME_LIMIT && slice_is_made_of(name, "-_.")) ||
           FAIL_INVALID(err,
                        "'%s' is no policy's name; use 1 to %d letters, digits, '-', '_' and '.'",
                        SHOWN(name), NAME_LIMIT);
}

bool policy_file_read(struct policy_file *file, struct slice text, struct error *err)
{
    AUTO_YAML struct yaml_document document = {0};
    const struct yaml_stream stream = {"rules", take_rule, file};
    const char *name = NULL;
    json_t *rules = NULL, *tests = NULL;
    if (!yaml_read_streamed(text, file->path, POLICY_FILE_LIMIT, &stream, &document, err))
        return false;
    if (!json_is_object(document.root))
        return FAIL_INVALID(err, "%s:1: the file %s; a policy file has the keys 'name' and 'rules'",
                            file->path, json_is_null(document.root) ? "is empty" : "has no keys");
    /* `rules` must be a list, if only [], so that a file cut short does not remove them all. */
    if (!JSON_READ(document.root, err, {"name", JSON_KIND_STRING, &name, true},
                   {"rules", JSON_KIND_ARRAY, &rules, true}, {"tests", JSON_KIND_ARRAY, &tests}) ||
        !check_name(slice_of(name), err))
        return blame_member(file, &document, document.root, 1, err);
    file->name = xstrdup(name);
    return read_tests(file, &document, tests, err);
}

void policy_file_free(struct policy_file *file)
{
    for (size_t i = 0; i < file->rule_count; i++)
        rule_unref(file->rules[i]);
    for (size_t i = 0; i < file->test_count; i++)
        json_decref(file->tests[i].question);
    json_decref(file->given_ids);
    free(file->rules);
    free(file->lines);
    free(file->tests);
    free(file->name);
    *file = (struct policy_file){0};
}
