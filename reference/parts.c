#include "reference/parts.h"

#include "common/alloc.h"
#include "common/settings_table.h"
#include "common/units.h"
#include "policyctl/help.h"
#include "proxyd/flags.h"

static const struct {
    const struct setting_type *type;
    const char *spelling;
} spellings[] = {
    {&setting_boolean, "`true` or `false`; also `yes`, `no`, `on`, `off`"},
    {&setting_count, "digits"},
    {&setting_size, "bytes, or a number with `KiB`, `MiB`, `GiB`, `TiB` (powers of 1024) or "
                    "`kB`, `MB`, `GB`, `TB` (of 1000)"},
    {&setting_duration, "numbers with `ms`, `s`, `m`, `h` or `d`, such as `250ms`, `1.5s` or "
                        "`1h30m`; only `0` needs no unit"},
    {&setting_path, "relative to the file that gives it, or for `--set` to the working folder; "
                    "`~/` is `$HOME`"},
    {&setting_location,
     "a path, or an `https://`, `etcd://` or `etcds://` URL without credentials"},
    {&setting_listeners, "a list of `ADDRESS:PORT`, `[IPV6]:PORT` or `unix:/PATH`"},
    {&setting_ports, "a list of `ADDRESS:PORT` or `[IPV6]:PORT`"},
    {&setting_servers, "a list of `ADDRESS` (port 53), `ADDRESS:PORT` or `[IPV6]:PORT`"},
    {&setting_choice, "one of the words that the setting names"},
    {&setting_parent, "`SCHEME://[USER:PASSWORD@]HOST[:PORT]`"},
    {&setting_bypass, "a list such as `git.example.com,.corp.example,10.0.0.0/8`"},
    {&setting_cidrs, "a list such as `10.1.0.0/16,fd00::/8`"},
};

static void start_table(struct buf *out, const struct format *format, const char *const *titles)
{
    if (format->table)
        format->table(out, titles);
}

static bool has_spelling(const struct setting_type *type)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (spellings[i].type == type)
            return true;
    }
    return false;
}

static bool write_types(struct buf *out, const struct format *format, struct error *err)
{
    for (size_t i = 0; i < settings_table_count; i++) {
        if (!has_spelling(settings_table[i].type))
            return FAIL_INVALID(err, "the type '%s' has no spelling; add it in reference/parts.c",
                                settings_table[i].type->name);
    }
    const char *const *titles = CELLS("Type", "Written as");
    start_table(out, format, titles);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        format->row(out, titles, CELLS(spellings[i].type->name, spellings[i].spelling));
    return true;
}

static void append_bound(struct buf *out, const struct setting_type *type, uint64_t bound)
{
    char text[UNITS_TEXT_SIZE];
    if (type == &setting_duration)
        buf_append_string(out, duration_format((int64_t)bound, text));
    else if (type == &setting_size)
        buf_append_string(out, size_format(bound, text));
    else
        buf_append_uint(out, bound);
}

static void append_type(struct buf *out, const struct setting *setting)
{
    buf_append_string(out, setting->type->name);
    if (setting->max) {
        buf_append_string(out, " from ");
        append_bound(out, setting->type, setting->min);
        buf_append_string(out, " to ");
        append_bound(out, setting->type, setting->max);
    }
    for (size_t i = 0; i < COUNT_OF(setting->words) && setting->words[i]; i++)
        buf_printf(out, " %s `%s`", i ? "or" : "of", setting->words[i]);
    if (setting->zero_word)
        buf_printf(out, ", or `%s`", setting->zero_word);
}

static void write_settings(struct buf *out, const struct format *format)
{
    const char *const *titles = CELLS("Key", "Type", "Default", "Meaning");
    start_table(out, format, titles);
    for (size_t i = 0; i < settings_table_count; i++) {
        const struct setting *setting = &settings_table[i];
        AUTO_BUF struct buf type = {0};
        append_type(&type, setting);
        AUTO_FREE char *key = xformat("`%s`", setting->key);
        AUTO_FREE char *fallback = xformat("`%s`", setting->fallback);
        AUTO_FREE char *meaning =
            xformat("%s%s", setting->meaning, setting->restart ? ". A change needs a restart" : "");
        format->row(out, titles, CELLS(key, buf_string(&type), fallback, meaning));
    }
}

static void write_daemon_flags(struct buf *out, const struct format *format)
{
    const char *const *titles = CELLS("Flag", "Meaning");
    start_table(out, format, titles);
    for (const struct daemon_flag *flag = daemon_flags; flag->name; flag++) {
        AUTO_FREE char *name = flag->value ? xformat("`--%s %s`", flag->name, flag->value)
                                           : xformat("`--%s`", flag->name);
        format->row(out, titles, CELLS(name, flag->help));
    }
}

static void write_parameters(struct buf *out, const struct format *format,
                             const struct parameter *parameters)
{
    const char *const *titles = CELLS("Argument", "Meaning");
    start_table(out, format, titles);
    for (const struct parameter *each = parameters; each->help; each++) {
        AUTO_BUF struct buf name = {0};
        buf_append_byte(&name, '`');
        help_append_name(&name, each);
        buf_append_byte(&name, '`');
        format->row(out, titles, CELLS(buf_string(&name), each->help));
    }
}

static void write_command(struct buf *out, const struct format *format,
                          const struct command *command)
{
    AUTO_BUF struct buf usage = {0};
    buf_append_byte(&usage, '`');
    help_append_usage(&usage, command);
    buf_append_byte(&usage, '`');
    format->heading(out, command->words, buf_string(&usage));
    AUTO_FREE char *prose = xformat("%s.%s%s", command->summary, command->details ? " " : "",
                                    command->details ? command->details : "");
    format->paragraph(out, prose);
    if (!command->parameters)
        return;
    write_parameters(out, format, command->parameters);
    AUTO_FREE char *example = xformat("Example: `policyctl %s`", command->example);
    format->paragraph(out, example);
}

static bool write_commands(struct buf *out, const struct format *format, struct slice name,
                           struct error *err)
{
    size_t before = buf_len(out);
    for (const struct command_group *group = command_groups; group->title; group++) {
        if (!slice_equal(name, SLICE("commands")) && !slice_equal(name, slice_of(group->title)))
            continue;
        for (const struct command *each = group->commands; each->words; each++)
            write_command(out, format, each);
    }
    return buf_len(out) > before ||
           FAIL_INVALID(err, "there is no part '%.*s'; reference/parts.h lists them",
                        SLICE_ARG(name));
}

bool part_write(struct buf *out, const struct format *format, struct slice name, struct error *err)
{
    if (slice_equal(name, SLICE("setting types")))
        return write_types(out, format, err);
    if (slice_equal(name, SLICE("settings")))
        write_settings(out, format);
    else if (slice_equal(name, SLICE("daemon flags")))
        write_daemon_flags(out, format);
    else if (slice_equal(name, SLICE("common flags")))
        write_parameters(out, format, common_parameters);
    else
        return write_commands(out, format, name, err);
    return true;
}
