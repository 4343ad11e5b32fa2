/* The table that defines the settings, and the types of their values. To add a setting, add a field
 * to struct settings and a row to the table; scripts/references then adds it to the manual. */
#pragma once

#include "common/settings.h"

struct setting_input {
    const struct setting *setting;
    struct slice text;
    const char *file; /* where it was written, or NULL */
};

/* `field` is the setting's member of struct settings. */
struct setting_type {
    const char *name;
    /* Reads a value, or appends one item of a list. */
    bool (*parse)(const struct setting_input *input, void *field, struct error *err);
    json_t *(*to_json)(const void *field);
    void (*clear)(void *field); /* frees and zeroes */
    bool list;
};

extern const struct setting_type setting_boolean;   /* bool */
extern const struct setting_type setting_count;     /* uint64_t */
extern const struct setting_type setting_size;      /* uint64_t */
extern const struct setting_type setting_duration;  /* int64_t */
extern const struct setting_type setting_path;      /* char * */
extern const struct setting_type setting_location;  /* char *, a path or a URL */
extern const struct setting_type setting_listeners; /* struct endpoint_list */
extern const struct setting_type setting_ports;     /* struct endpoint_list */
extern const struct setting_type setting_servers;   /* struct endpoint_list */
extern const struct setting_type setting_cidrs;     /* struct cidr_list */
extern const struct setting_type setting_parent;    /* struct parent */
extern const struct setting_type setting_bypass;    /* struct bypass_list */
extern const struct setting_type setting_choice;    /* struct choice */

struct setting {
    const char *key;
    size_t offset;
    const struct setting_type *type;
    const char *fallback; /* the default, as --set would take it */
    const char *meaning;
    uint64_t min, max;     /* of a count, a size or a duration */
    const char *zero_word; /* if any, the word that leaves the field zeroed, such as "off" */
    const char *words[2];  /* of a choice, in the order of its constants */
    bool restart;          /* takes effect only when the daemon starts */
};

extern const struct setting settings_table[];
extern const size_t settings_table_count;

/* NULL if there is none. */
const struct setting *setting_find(const char *key);

/* The same, with an error that suggests the nearest. */
MUST_CHECK const struct setting *setting_require(const char *key, struct error *err);

/* Whether `key` is the first part of some keys, as "listen" is. */
bool setting_is_group(const char *key);

/* Replaces the field's value with `text`, in which a list has commas. */
MUST_CHECK bool setting_parse(const struct setting *setting, struct slice text, const char *file,
                              struct settings *settings, struct error *err);

/* Adds one item to a list, as it stands: a comma in it is no separator. */
MUST_CHECK bool setting_add_item(const struct setting *setting, struct slice text, const char *file,
                                 struct settings *settings, struct error *err);

void setting_clear(const struct setting *setting, struct settings *settings);
json_t *setting_to_json(const struct setting *setting, const struct settings *settings);
