/* How each type of setting is read and shown. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/etcd_url.h"
#include "common/path.h"
#include "common/settings_table.h"
#include "common/text.h"
#include "common/units.h"

enum {
    DNS_PORT = 53,
    MOST_ENDPOINTS = 64,
};

static bool parse_boolean(const struct setting_input *input, void *field, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (slice_equal_fold(input->text, slice_of(words[i]))) {
            *(bool *)field = i % 2;
            return true;
        }
    }
    return FAIL_INVALID(err, "'%s' is not a boolean; write true or false", SHOWN(input->text));
}

static json_t *boolean_to_json(const void *field)
{
    return json_boolean(*(const bool *)field);
}

static void clear_boolean(void *field)
{
    *(bool *)field = false;
}

static bool parse_choice(const struct setting_input *input, void *field, struct error *err)
{
    const char *const *words = input->setting->words;
    struct choice *choice = field;
    for (size_t i = 0; i < COUNT_OF(input->setting->words); i++) {
        if (slice_equal_fold(input->text, slice_of(words[i]))) {
            *choice = (struct choice){(int)i, words[i]};
            return true;
        }
    }
    return FAIL_INVALID(err, "'%s' is not a choice here; write %s or %s", SHOWN(input->text),
                        words[0], words[1]);
}

static json_t *choice_to_json(const void *field)
{
    const struct choice *choice = field;
    return choice->word ? json_string(choice->word) : json_null();
}

static void clear_choice(void *field)
{
    *(struct choice *)field = (struct choice){0};
}

static void clear_number(void *field)
{
    *(uint64_t *)field = 0;
}

static bool parse_count(const struct setting_input *input, void *field, struct error *err)
{
    const struct setting *setting = input->setting;
    if (slice_to_uint(input->text, setting->max, field) && *(uint64_t *)field >= setting->min)
        return true;
    return FAIL_INVALID(
        err, "'%s' is not a whole number in range; write one from %" PRIu64 " to %" PRIu64 "%s%s",
        SHOWN(input->text), setting->min, setting->max, setting->zero_word ? ", or " : "",
        setting->zero_word ? setting->zero_word : "");
}

static json_t *count_to_json(const void *field)
{
    return json_integer((json_int_t) * (const uint64_t *)field);
}

static bool out_of_range(struct slice text, const char *min, const char *max, struct error *err)
{
    return FAIL_INVALID(err, "'%s' is out of range; write from %s to %s", SHOWN(text), min, max);
}

static bool parse_size(const struct setting_input *input, void *field, struct error *err)
{
    const struct setting *setting = input->setting;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    uint64_t *size = field;
    if (!size_parse(input->text, size, err))
        return false;
    return (*size >= setting->min && *size <= setting->max) ||
           out_of_range(input->text, size_format(setting->min, min), size_format(setting->max, max),
                        err);
}

static json_t *size_to_json(const void *field)
{
    char text[UNITS_TEXT_SIZE];
    return json_string(size_format(*(const uint64_t *)field, text));
}

static bool parse_duration(const struct setting_input *input, void *field, struct error *err)
{
    const struct setting *setting = input->setting;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    int64_t *duration = field;
    if (!duration_parse(input->text, duration, err))
        return false;
    return ((uint64_t)*duration >= setting->min && (uint64_t)*duration <= setting->max) ||
           out_of_range(input->text, duration_format((int64_t)setting->min, min),
                        duration_format((int64_t)setting->max, max), err);
}

static json_t *duration_to_json(const void *field)
{
    char text[UNITS_TEXT_SIZE];
    return json_string(duration_format(*(const int64_t *)field, text));
}

/* A path is shown in listings and errors, and is written to a YAML file. */
static bool is_printable(struct slice text)
{
    for (size_t length; text.len; text = slice_skip(text, length)) {
        char shown[16];
        length = text_utf8_length(text);
        if (!length || strlen(text_escape(slice_head(text, length), shown, sizeof shown)) != length)
            return false;
    }
    return true;
}

static bool parse_path(const struct setting_input *input, void *field, struct error *err)
{
    if (input->text.len == 0)
        return true;
    if (!is_printable(input->text))
        return FAIL_INVALID(err, "'%s' holds a control character or is not UTF-8; rename the file",
                            SHOWN(input->text));
    AUTO_FREE char *given = xslicedup(input->text);
    *(char **)field = path_absolute(given, input->file, err);
    return *(char **)field != NULL;
}

static const char *known_scheme(struct slice text)
{
    static const char *const schemes[] = {"https", "etcd", "etcds"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (slice_equal_fold(text, slice_of(schemes[i])))
            return schemes[i];
    }
    return NULL;
}

/* No message quotes a URL, which may hold a password. */
static bool parse_location(const struct setting_input *input, void *field, struct error *err)
{
    size_t scheme_length = slice_find(input->text, SLICE("://"));
    if (scheme_length == SIZE_MAX)
        return parse_path(input, field, err);
    const char *scheme = known_scheme(slice_head(input->text, scheme_length));
    if (!scheme)
        return FAIL_INVALID(err, "the URL is not https://, etcd:// or etcds://; give one that is, "
                                 "or a file's path");
    struct slice rest = slice_skip(input->text, scheme_length + strlen("://"));
    struct slice authority;
    struct slice path;
    slice_cut(rest, '/', &authority, &path);
    if (slice_has(authority, '@'))
        return FAIL_INVALID(err,
                            "the URL holds credentials, which records would show; remove them");
    if (!authority.len || !is_printable(rest) || slice_has(rest, ' '))
        return FAIL_INVALID(err, "the URL has no host, or holds a space or a control character; "
                                 "write one like https://example.com/policy.json");
    *(char **)field = xformat("%s://%.*s", scheme, SLICE_ARG(rest));
    struct etcd_url url;
    return strcmp(scheme, "https") == 0 || etcd_url_parse(slice_of(*(char **)field), &url, err);
}

static json_t *path_to_json(const void *field)
{
    const char *path = *(char *const *)field;
    return path ? json_text(slice_of(path)) : json_null();
}

static void clear_path(void *field)
{
    free(*(char **)field);
    *(char **)field = NULL;
}

static bool add_endpoint(struct endpoint_list *list, const struct endpoint *endpoint,
                         struct slice text, struct error *err)
{
    if (list->count == MOST_ENDPOINTS)
        return FAIL_INVALID(err, "'%s' is one too many; list at most %d", SHOWN(text),
                            MOST_ENDPOINTS);
    for (size_t i = 0; i < list->count; i++) {
        if (endpoint_equal(&list->items[i], endpoint))
            return FAIL_INVALID(err, "'%s' is listed twice; remove one", SHOWN(text));
    }
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = *endpoint;
    return true;
}

static bool parse_listener(const struct setting_input *input, void *field, struct error *err)
{
    struct endpoint endpoint;
    return endpoint_parse(input->text, &endpoint, err) &&
           add_endpoint(field, &endpoint, input->text, err);
}

static bool parse_port(const struct setting_input *input, void *field, struct error *err)
{
    if (slice_starts_with(input->text, SLICE("unix:")))
        return FAIL_INVALID(err, "'%s' is a Unix socket; write an address and a port",
                            SHOWN(input->text));
    return parse_listener(input, field, err);
}

static bool parse_server(const struct setting_input *input, void *field, struct error *err)
{
    struct endpoint endpoint = {.port = DNS_PORT};
    struct slice bare = input->text;
    slice_unbracket(&bare);
    if (!address_parse(bare, &endpoint.address) &&
        (!endpoint_parse(input->text, &endpoint, err) || endpoint.path[0]))
        return FAIL_INVALID(err,
                            "'%s' is not an address with an optional port; write one like "
                            "192.0.2.53, 192.0.2.53:5353 or [2001:db8::53]:53",
                            SHOWN(input->text));
    return add_endpoint(field, &endpoint, input->text, err);
}

static json_t *endpoints_to_json(const void *field)
{
    const struct endpoint_list *list = field;
    json_t *items = json_array();
    char text[ENDPOINT_TEXT_SIZE];
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(items, json_text(slice_of(endpoint_format(&list->items[i], text))));
    return items;
}

static void clear_endpoints(void *field)
{
    struct endpoint_list *list = field;
    free(list->items);
    *list = (struct endpoint_list){0};
}

static bool parse_cidr(const struct setting_input *input, void *field, struct error *err)
{
    return cidr_list_add(field, input->text, err);
}

static json_t *cidrs_to_json(const void *field)
{
    const struct cidr_list *list = field;
    json_t *items = json_array();
    char text[CIDR_TEXT_SIZE];
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(items, json_string(cidr_format(&list->items[i], text)));
    return items;
}

static void clear_cidrs(void *field)
{
    struct cidr_list *list = field;
    free(list->items);
    *list = (struct cidr_list){0};
}

const struct setting_type setting_boolean = {"boolean", parse_boolean, boolean_to_json,
                                             clear_boolean};
const struct setting_type setting_choice = {"choice", parse_choice, choice_to_json, clear_choice};
const struct setting_type setting_count = {"count", parse_count, count_to_json, clear_number};
const struct setting_type setting_size = {"size", parse_size, size_to_json, clear_number};
const struct setting_type setting_duration = {"duration", parse_duration, duration_to_json,
                                              clear_number};
const struct setting_type setting_path = {"path", parse_path, path_to_json, clear_path};
const struct setting_type setting_location = {"location", parse_location, path_to_json, clear_path};
const struct setting_type setting_listeners = {"listeners", parse_listener, endpoints_to_json,
                                               clear_endpoints, .list = true};
const struct setting_type setting_ports = {"ports", parse_port, endpoints_to_json, clear_endpoints,
                                           .list = true};
const struct setting_type setting_servers = {"servers", parse_server, endpoints_to_json,
                                             clear_endpoints, .list = true};
const struct setting_type setting_cidrs = {"CIDRs", parse_cidr, cidrs_to_json, clear_cidrs,
                                           .list = true};

void setting_clear(const struct setting *setting, struct settings *settings)
{
    setting->type->clear((char *)settings + setting->offset);
}

bool setting_add_item(const struct setting *setting, struct slice text, const char *file,
                      struct settings *settings, struct error *err)
{
    struct setting_input input = {setting, slice_trim(text), file};
    return setting->type->parse(&input, (char *)settings + setting->offset, err) ||
           FAIL_PREFIX(err, "%s", setting->key);
}

bool setting_parse(const struct setting *setting, struct slice text, const char *file,
                   struct settings *settings, struct error *err)
{
    setting_clear(setting, settings);
    text = slice_trim(text);
    if (setting->zero_word && slice_equal_fold(text, slice_of(setting->zero_word)))
        return true;
    if (!setting->type->list)
        return setting_add_item(setting, text, file, settings, err);
    for (struct slice item; slice_next(&text, ',', &item);) {
        if (slice_trim(item).len && !setting_add_item(setting, item, file, settings, err))
            return false;
    }
    return true;
}

json_t *setting_to_json(const struct setting *setting, const struct settings *settings)
{
    json_t *value = xcheck(setting->type->to_json((const char *)settings + setting->offset));
    if (!setting->zero_word || !json_is_integer(value) || json_integer_value(value) != 0)
        return value;
    json_decref(value);
    return xcheck(json_string(setting->zero_word));
}
