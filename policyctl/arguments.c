#include "policyctl/arguments.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/text.h"
#include "policyctl/lookup.h"

/* A parameter as messages call it. The result lives until the end of the enclosing block. */
#define NAME_OF(parameter) format_name(parameter, (char[64]){0}, 64)

static const char *format_name(const struct parameter *parameter, char *out, size_t size)
{
    (void)snprintf(out, size, "%s%s", parameter->flag ? "--" : "",
                   parameter->flag ? parameter->flag : parameter->value);
    return out;
}

static json_t *holder_of(const struct invocation *call, const struct parameter *parameter)
{
    return parameter->key ? call->request : call->options;
}

static const char *key_of(const struct parameter *parameter)
{
    return parameter->key ? parameter->key : parameter->flag;
}

static json_t *value_of(const struct invocation *call, const struct parameter *parameter)
{
    return json_object_get(holder_of(call, parameter), key_of(parameter));
}

static bool can_repeat(const struct parameter *parameter)
{
    return parameter->kind == PARAMETER_REPEATED || parameter->kind == PARAMETER_PAIRS;
}

json_t *arguments_string(struct slice text)
{
    return slice_has(text, '\0') ? NULL : json_stringn(text.ptr, text.len);
}

static bool add_pair(json_t *pairs, const struct parameter *parameter, struct slice text,
                     struct error *err)
{
    struct slice key, value;
    if (!slice_cut(text, '=', &key, &value) || key.len == 0)
        return FAIL_INVALID(err, "%s takes %s, not '%s'", NAME_OF(parameter), parameter->value,
                            SHOWN(text));
    if (json_object_getn(pairs, key.ptr, key.len))
        return FAIL_INVALID(err, "%s gives '%s' twice; keep one", NAME_OF(parameter), SHOWN(key));
    json_object_setn_new(pairs, key.ptr, key.len, xcheck(arguments_string(value)));
    return true;
}

static bool is_choice(const char *choices, struct slice text)
{
    struct slice rest = slice_of(choices), choice;
    while (slice_next(&rest, '|', &choice)) {
        if (slice_equal(choice, text))
            return true;
    }
    return false;
}

static bool check_text(const struct parameter *parameter, struct slice text, struct error *err)
{
    json_auto_t *string = arguments_string(text);
    if (!string && parameter->kind != PARAMETER_BYTES)
        return FAIL_INVALID(err, "%s is not valid UTF-8; give it as text", NAME_OF(parameter));
    /* Most often an unset variable, and an empty --sandbox must not come to mean all of them. */
    if (text.len == 0 && parameter->flag)
        return FAIL_INVALID(err, "%s is empty; give it a value", NAME_OF(parameter));
    if (parameter->choices && !is_choice(parameter->choices, text))
        return FAIL_INVALID(err, "%s takes %s, not '%s'", NAME_OF(parameter), parameter->choices,
                            SHOWN(text));
    return true;
}

static json_t *set_value(struct invocation *call, const struct parameter *parameter, json_t *value)
{
    json_object_set_new(holder_of(call, parameter), key_of(parameter), xcheck(value));
    return value;
}

static bool store(struct invocation *call, const struct parameter *parameter, struct slice text,
                  struct error *err)
{
    json_t *held = value_of(call, parameter);
    uint64_t number;
    if (held && !can_repeat(parameter))
        return FAIL_INVALID(err, "%s is given twice; keep one", NAME_OF(parameter));
    if (parameter->value && !check_text(parameter, text, err))
        return false;
    switch (parameter->kind) {
    case PARAMETER_SWITCH:
        set_value(call, parameter, json_true());
        break;
    case PARAMETER_TEXT:
    case PARAMETER_SECRET:
        set_value(call, parameter, arguments_string(text));
        break;
    case PARAMETER_BYTES:
        set_value(call, parameter, json_text(text));
        break;
    case PARAMETER_NUMBER:
        if (!slice_to_uint(text, INT32_MAX, &number) || number == 0)
            return FAIL_INVALID(err, "%s takes a whole number from 1 to %d, not '%s'",
                                NAME_OF(parameter), INT32_MAX, SHOWN(text));
        set_value(call, parameter, json_integer((json_int_t)number));
        break;
    case PARAMETER_REPEATED:
        json_array_append_new(held ? held : set_value(call, parameter, json_array()),
                              xcheck(arguments_string(text)));
        break;
    case PARAMETER_REST:
        return FAIL_INVALID(err,
                            "put -- before '%s' if it starts the command, or repeat the flag that "
                            "it belongs to; for example: policyctl %s",
                            SHOWN(text), call->command->example);
    case PARAMETER_PAIRS:
        return add_pair(held ? held : set_value(call, parameter, json_object()), parameter, text,
                        err);
    }
    return true;
}

/* Takes the flag at `**cursor`, and leaves the cursor on the last word that it used. */
static bool take_flag(struct invocation *call, char ***cursor, struct error *err)
{
    struct flag_word word = lookup_split_flag(**cursor);
    const struct parameter *flag = lookup_flag(call->command, word.name, err);
    if (!flag)
        return false;
    if (!flag->value && word.value)
        return FAIL_INVALID(err, "--%s takes no value; write it alone", flag->flag);
    if (flag->value && !word.value) {
        word.value = *++*cursor;
        if (!word.value || strncmp(word.value, "--", 2) == 0)
            return FAIL_INVALID(err, "--%s needs a value; write --%s=%s", flag->flag, flag->flag,
                                flag->choices ? flag->choices : flag->value);
    }
    bool ok = store(call, flag, slice_of(word.value), err);
    if (flag->kind == PARAMETER_SECRET && word.value)
        explicit_bzero(word.value, strlen(word.value));
    return ok;
}

static bool take_positional(struct invocation *call, const char *word, struct error *err)
{
    const struct command *command = call->command;
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        if (!each->flag && (can_repeat(each) || !value_of(call, each)))
            return store(call, each, slice_of(word), err);
    }
    if (command_takes_secret(command))
        return FAIL_INVALID(err,
                            "unexpected argument, not shown since it may be the secret; "
                            "see 'policyctl %s --help'",
                            command->words);
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        if (each->flag && strcmp(each->flag, "resource") == 0 && !value_of(call, each))
            return FAIL_INVALID(err, "unexpected argument '%s'; for a resource write --resource %s",
                                SHOWN(slice_of(word)), SHOWN(slice_of(word)));
    }
    return FAIL_INVALID(err, "unexpected argument '%s'; see 'policyctl %s --help'",
                        SHOWN(slice_of(word)), command->words);
}

static bool check_required(const struct invocation *call, struct error *err)
{
    const struct command *command = call->command;
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        if (each->required && !value_of(call, each))
            return FAIL_INVALID(err, "'%s' needs %s; for example: policyctl %s", command->words,
                                NAME_OF(each), command->example);
    }
    return true;
}

static bool has_word(char *const *words, const char *wanted)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (strcmp(*words, wanted) == 0)
            return true;
    }
    return false;
}

static const struct parameter *find_rest(const struct command *command)
{
    const struct parameter *each = NULL;
    while ((each = parameter_next(command, each)) && each->kind != PARAMETER_REST)
        continue;
    return each;
}

static char *const *after_flags(char *const *words)
{
    while (*words && strcmp(*words++, "--") != 0)
        continue;
    return words;
}

static bool parse_words(struct invocation *call, char **words, struct error *err)
{
    if (!lookup_command(call, words, err))
        return false;
    if (has_word(words, "--help") || has_word(words, "-h"))
        json_object_set_new(call->options, "help", json_true());
    if (!call->command || invocation_has(call, "help"))
        return true;
    bool flags_ended = false;
    const struct parameter *rest = find_rest(call->command);
    for (; *words && !(flags_ended && rest); words++) {
        if (!flags_ended && strcmp(*words, "--") == 0)
            flags_ended = true;
        else if (!(!flags_ended && lookup_is_flag(*words) ? take_flag(call, &words, err)
                                                          : take_positional(call, *words, err)))
            return false;
    }
    if (rest && *words)
        set_value(call, rest, json_true());
    return check_required(call, err);
}

bool arguments_parse(struct invocation *call, char *const *arguments, struct error *err)
{
    size_t count = 0;
    while (arguments[count])
        count++;
    AUTO_FREE char **words = xcalloc(count + 1, sizeof *words);
    memcpy(words, arguments, count * sizeof *words);
    call->idle_home = NULL;
    call->rest = after_flags(arguments);
    call->request = xcheck(json_object());
    call->options = xcheck(json_object());
    bool ok = parse_words(call, words, err);
    /* So that even an error that came before the flag was reached is given in JSON. */
    if (has_word(arguments, "--json"))
        json_object_set_new(call->options, "json", json_true());
    return ok;
}

void arguments_release(struct invocation *call)
{
    json_decref(call->request);
    json_decref(call->options);
    free(call->idle_home);
}
