#include "proxyd/api/arguments.h"

#include "common/percent.h"
#include "common/text.h"
#include "proxyd/control/call.h"

/* A parameter has one kind on every route, and is a string unless it is listed here. */
static const struct {
    const char *key;
    enum json_kind kind;
} parameter_kinds[] = {
    {"dry_run", JSON_KIND_BOOL},          {"global", JSON_KIND_BOOL},
    {"include_inactive", JSON_KIND_BOOL}, {"label", JSON_KIND_STRINGS},
    {"limit", JSON_KIND_INTEGER},         {"verbose", JSON_KIND_BOOL},
};

/* The query of a PUT or a PATCH. These shape the reply, and the body is what gets stored. */
static const char *const reply_parameters[] = {"proxy_address", "ca_path"};

static enum json_kind kind_of(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(parameter_kinds); i++) {
        if (strcmp(parameter_kinds[i].key, key) == 0)
            return parameter_kinds[i].kind;
    }
    return JSON_KIND_STRING;
}

struct slice api_path(const struct http_head *head)
{
    struct slice path, query;
    slice_cut(head->target, '?', &path, &query);
    return path;
}

static bool is_variable(struct slice segment)
{
    return slice_starts_with(segment, SLICE("{"));
}

bool api_path_fits(const char *pattern, const struct http_head *head)
{
    struct slice wanted = slice_of(pattern);
    struct slice path = api_path(head);
    for (struct slice want, have; slice_next(&wanted, '/', &want);) {
        if (!slice_next(&path, '/', &have) ||
            (is_variable(want) ? !have.len : !slice_equal(want, have)))
            return false;
    }
    return !path.ptr;
}

/* `plus` is what a plus sign stands for: in a query, a space. */
static json_t *decode(struct slice encoded, char plus, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    for (struct slice rest = encoded; rest.len;) {
        bool is_plus = rest.ptr[0] == '+';
        char byte = percent_take(&rest);
        buf_append_byte(&text, (char)(is_plus ? plus : byte));
    }
    json_t *string = NULL;
    if (percent_has_bad_escape(encoded))
        error_set(err, ERROR_INVALID, "'%s' has a %% without two hex digits; write %% as %%25",
                  SHOWN(encoded));
    else if (text.failed || slice_has(buf_slice(&text), '\0') ||
             !(string = json_string(buf_string(&text))))
        error_set(err, ERROR_INVALID, "'%s' does not decode to text; use UTF-8 without NUL",
                  SHOWN(encoded));
    return string;
}

static bool add_boolean(json_t *arguments, const char *key, struct slice text, struct error *err)
{
    bool truth = slice_equal(text, SLICE("true"));
    if (!truth && !slice_equal(text, SLICE("false")))
        return FAIL_INVALID(err, "the parameter '%s' is '%s'; give true or false", key,
                            SHOWN(text));
    json_put(arguments, key, json_boolean(truth));
    return true;
}

static bool add_integer(json_t *arguments, const char *key, struct slice text, struct error *err)
{
    uint64_t number;
    if (!slice_to_uint(text, INT64_MAX, &number))
        return FAIL_INVALID(err, "the parameter '%s' is '%s'; give a whole number", key,
                            SHOWN(text));
    json_put(arguments, key, json_integer((json_int_t)number));
    return true;
}

static bool add_parameter(json_t *arguments, const char *key, json_t *value, struct error *err)
{
    enum json_kind kind = kind_of(key);
    json_t *earlier = json_object_get(arguments, key);
    if (earlier && kind != JSON_KIND_STRINGS)
        return FAIL_INVALID(err, "the parameter '%s' is given twice; give it once",
                            SHOWN(slice_of(key)));
    if (kind == JSON_KIND_BOOL)
        return add_boolean(arguments, key, json_slice(value), err);
    if (kind == JSON_KIND_INTEGER)
        return add_integer(arguments, key, json_slice(value), err);
    if (earlier)
        json_push(earlier, json_incref(value));
    else
        json_put(arguments, key, JSON_PACK(kind == JSON_KIND_STRINGS ? "[O]" : "O", value));
    return true;
}

static bool add_query(json_t *arguments, struct slice query, struct error *err)
{
    for (struct slice pair; query.len && slice_next(&query, '&', &pair);) {
        struct slice encoded_key, encoded_value;
        if (!slice_cut(pair, '=', &encoded_key, &encoded_value))
            return FAIL_INVALID(err, "the parameter '%s' has no value; write KEY=VALUE",
                                SHOWN(pair));
        json_auto_t *key = decode(encoded_key, ' ', err);
        json_auto_t *value = key ? decode(encoded_value, ' ', err) : NULL;
        if (!value || !add_parameter(arguments, json_string_value(key), value, err))
            return false;
    }
    return true;
}

static bool add_variables(json_t *arguments, struct slice pattern, struct slice path,
                          struct error *err)
{
    for (struct slice want, have;
         slice_next(&pattern, '/', &want) && slice_next(&path, '/', &have);) {
        if (!is_variable(want))
            continue;
        AUTO_FREE char *key = xslicedup(slice_head(slice_skip(want, 1), want.len - 2));
        if (json_object_get(arguments, key))
            return FAIL_INVALID(err, "the path already gives '%s'; leave that key out", key);
        json_t *value = decode(have, '+', err);
        if (!value)
            return false;
        json_put(arguments, key, value);
    }
    return true;
}

static json_t *read_query(struct slice query, struct slice body, struct error *err)
{
    if (body.len) {
        error_set(err, ERROR_INVALID, "GET and DELETE take no body; put the keys in the query");
        return NULL;
    }
    json_auto_t *arguments = JSON_PACK("{}");
    return add_query(arguments, query, err) ? json_incref(arguments) : NULL;
}

/* `count` is how many of reply_parameters the method takes. */
static bool add_reply_parameters(json_t *arguments, struct slice query, size_t count,
                                 struct error *err)
{
    json_auto_t *given = JSON_PACK("{}");
    if (!add_query(given, query, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *key = reply_parameters[i];
        if (json_object_get(arguments, key))
            return FAIL_INVALID(err, "'%s' is not stored; put it in the query", key);
        if (json_object_get(given, key))
            json_put(arguments, key, json_incref(json_object_get(given, key)));
        json_object_del(given, key);
    }
    const char *other = json_object_iter_key(json_object_iter(given));
    return !other || FAIL_INVALID(err, "this route has no parameter '%s'; put the keys in the body",
                                  SHOWN(slice_of(other)));
}

static json_t *read_body(const struct http_head *head, struct slice query, struct slice body,
                         struct error *err)
{
    json_auto_t *arguments = body.len ? json_parse(body, err) : JSON_PACK("{}");
    if (arguments && !json_is_object(arguments)) {
        error_set(err, ERROR_INVALID, "the body must be a JSON object");
        return NULL;
    }
    size_t count = http_method_is(head, "POST") ? 0 : COUNT_OF(reply_parameters);
    return arguments && add_reply_parameters(arguments, query, count, err) ? json_incref(arguments)
                                                                           : NULL;
}

json_t *api_read_arguments(const char *pattern, const struct http_head *head, struct slice body,
                           struct error *err)
{
    struct slice path, query;
    slice_cut(head->target, '?', &path, &query);
    if (!body.len && http_method_is(head, "PUT")) { /* it would take everything away */
        error_set(err, ERROR_INVALID, "the request has no body; send a JSON object");
        return NULL;
    }
    json_auto_t *arguments = http_method_is(head, "GET") || http_method_is(head, "DELETE")
                                 ? read_query(query, body, err)
                                 : read_body(head, query, body, err);
    return arguments && add_variables(arguments, slice_of(pattern), path, err)
               ? json_incref(arguments)
               : NULL;
}
