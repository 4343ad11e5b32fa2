#include "policyctl/completion/suggest.h"

#include "common/alloc.h"
#include "common/settings_table.h"
#include "policyctl/lookup.h"

struct suggestions {
    const char *kind;
    const char *typed;
    json_t *words; /* each with its meaning; an object, so that none is there twice */
};

/* What the words before the cursor have settled. */
struct position {
    const struct command *command;
    const struct parameter *open_flag; /* whose value comes next */
    const char *last_argument;
    size_t arguments;
    bool flags_ended;
};

static void offer(struct suggestions *found, struct slice word, const char *meaning)
{
    if (slice_starts_with(word, slice_of(found->typed)) &&
        !json_object_getn(found->words, word.ptr, word.len))
        json_object_setn_new(found->words, word.ptr, word.len, xcheck(json_string(meaning)));
}

static void offer_commands(struct suggestions *found, const char *topic)
{
    for (const struct command *each = NULL; (each = command_next(each));) {
        if (!command_is_under(each, topic))
            continue;
        struct slice rest = slice_trim(slice_of(each->words + strlen(topic)));
        struct slice word, more;
        bool is_topic = slice_cut(rest, ' ', &word, &more);
        offer(found, word, is_topic ? "" : each->summary);
    }
}

static void offer_flags(struct suggestions *found, const struct command *command)
{
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        AUTO_FREE char *name = each->flag ? xformat("--%s", each->flag) : NULL;
        if (name)
            offer(found, slice_of(name), each->help);
    }
}

static void offer_setting_keys(struct suggestions *found)
{
    for (size_t i = 0; i < settings_table_count; i++)
        offer(found, slice_of(settings_table[i].key), settings_table[i].meaning);
}

static void offer_setting_values(struct suggestions *found, const struct setting *setting)
{
    if (!setting)
        return;
    if (setting->type == &setting_path || setting->type == &setting_location)
        found->kind = "files";
    if (setting->type == &setting_boolean) {
        offer(found, SLICE("true"), "");
        offer(found, SLICE("false"), "");
    }
    for (size_t i = 0; i < COUNT_OF(setting->words) && setting->words[i]; i++)
        offer(found, slice_of(setting->words[i]), "");
    if (setting->zero_word)
        offer(found, slice_of(setting->zero_word), "");
}

static bool names_file(const struct parameter *parameter)
{
    static const char *const values[] = {"FILE", "DIR", "DOCUMENT", "ENVELOPE", "KEY", "PUB"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (strcmp(parameter->value, values[i]) == 0)
            return true;
    }
    return false;
}

static void offer_values(struct suggestions *found, const struct parameter *parameter)
{
    if (!parameter || !parameter->value)
        return;
    if (names_file(parameter))
        found->kind = "files";
    struct slice rest = slice_of(parameter->choices ? parameter->choices : parameter->offers);
    for (struct slice word; rest.len && slice_next(&rest, '|', &word);)
        offer(found, word, "");
}

/* The positional argument that follows `count` others, or NULL. */
static const struct parameter *find_argument(const struct command *command, size_t count)
{
    const struct parameter *each = NULL;
    while ((each = parameter_next(command, each))) {
        if (!each->flag &&
            (each->kind == PARAMETER_REPEATED || each->kind == PARAMETER_REST || count-- == 0))
            break;
    }
    return each;
}

static void offer_argument(struct suggestions *found, const struct position *at)
{
    const struct parameter *argument = find_argument(at->command, at->arguments);
    if (!argument)
        return;
    if (argument->kind == PARAMETER_REST && at->flags_ended)
        found->kind = "command";
    else if (argument->kind == PARAMETER_REST)
        offer(found, SLICE("--"), argument->help);
    else if (!command_is_under(at->command, "settings"))
        offer_values(found, argument);
    else if (at->last_argument)
        offer_setting_values(found, setting_find(at->last_argument));
    else
        offer_setting_keys(found);
}

static void step_over(struct position *at, char *word)
{
    struct error ignored;
    if (at->open_flag) {
        at->open_flag = NULL;
    } else if (!at->flags_ended && strcmp(word, "--") == 0) {
        at->flags_ended = true;
    } else if (!at->flags_ended && lookup_is_flag(word)) {
        struct flag_word parts = lookup_split_flag(word);
        const struct parameter *flag = lookup_flag(at->command, parts.name, &ignored);
        at->open_flag = flag && flag->value && !parts.value ? flag : NULL;
    } else {
        at->last_argument = word;
        at->arguments++;
    }
}

static void find(struct suggestions *found, char **words)
{
    struct error ignored;
    json_auto_t *options = xcheck(json_object());
    struct invocation call = {.options = options};
    if (!lookup_command(&call, words, &ignored))
        return;
    struct position at = {.command = call.command};
    for (; *words; words++)
        step_over(&at, *words);

    bool is_flag = !at.flags_ended && found->typed[0] == '-';
    struct slice name, value;
    if (at.open_flag) {
        offer_values(found, at.open_flag);
    } else if (is_flag && slice_cut(slice_of(found->typed), '=', &name, &value)) {
        found->typed += name.len + 1;
        offer_values(found, lookup_flag(call.command, name, &ignored));
    } else if (is_flag) {
        offer_flags(found, call.command);
    } else {
        if (!at.flags_ended)
            offer_commands(found, call.topic);
        offer_argument(found, &at);
    }
}

void suggest_next(struct buf *out, char **words, const char *current)
{
    json_auto_t *fitting = xcheck(json_object());
    struct suggestions found = {"words", current, fitting};
    find(&found, words);
    buf_printf(out, "%s\n", found.kind);
    if (strcmp(found.kind, "words") != 0)
        return;
    const char *word;
    json_t *meaning;
    json_object_foreach (fitting, word, meaning)
        buf_printf(out, "%s%s%s\n", word, json_string_length(meaning) ? "\t" : "",
                   json_string_value(meaning));
}
