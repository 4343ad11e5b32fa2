#include "policyctl/help.h"

#include "policyctl/grid.h"

enum {
    PAGE_WIDTH = 100,
};

/* Help is prose, so unlike data it is wrapped even when piped. */
static void finish_wrapped(struct grid *grid, struct console *console)
{
    size_t width = console->width;
    console->width = width ? min_size(width, PAGE_WIDTH) : PAGE_WIDTH;
    grid->wrap = true;
    grid_finish(grid, console);
    console->width = width;
}

static void write_paragraph(struct console *console, const char *text)
{
    struct grid grid = {.columns = 1};
    grid_add(&grid, STYLE_PLAIN, text);
    finish_wrapped(&grid, console);
}

static void write_heading(struct console *console, const char *title)
{
    console_blank_line(console);
    console_line(console, STYLE_BOLD, "%s:", title);
}

static void append_parameter(struct buf *out, const struct parameter *parameter)
{
    if (parameter->flag)
        buf_printf(out, "--%s%s", parameter->flag, parameter->value ? " " : "");
    buf_append_string(out, parameter->choices ? parameter->choices : parameter->value);
    if (parameter->kind == PARAMETER_REPEATED || parameter->kind == PARAMETER_PAIRS)
        buf_append_string(out, "...");
}

void help_append_name(struct buf *out, const struct parameter *parameter)
{
    if (parameter->letter)
        buf_printf(out, "-%c, ", parameter->letter);
    append_parameter(out, parameter);
}

void help_append_usage(struct buf *out, const struct command *command)
{
    buf_printf(out, "policyctl %s", command->words);
    const char *rest = NULL;
    for (const struct parameter *each = command->parameters; each && each->help; each++) {
        if (each->kind == PARAMETER_REST) {
            rest = each->value;
            continue;
        }
        if (each->flag && !each->required)
            continue;
        buf_append_string(out, each->required ? " " : " [");
        append_parameter(out, each);
        buf_append_string(out, each->required ? "" : "]");
    }
    buf_printf(out, " [FLAGS]%s%s", rest ? " " : "", rest ? rest : "");
}

static void write_parameters(struct console *console, const struct command *command)
{
    struct grid grid = {.columns = 2, .indent = 2};
    for (const struct parameter *each = NULL; (each = parameter_next(command, each));) {
        AUTO_BUF struct buf name = {0};
        help_append_name(&name, each);
        grid_add(&grid, STYLE_PLAIN, buf_string(&name));
        grid_add(&grid, STYLE_PLAIN, each->help);
    }
    finish_wrapped(&grid, console);
}

/* Neighbours with one title share a heading. `heading` is the last that was written. */
static void write_group(struct console *console, const struct command_group *group,
                        const char *topic, const char **heading)
{
    size_t longest = 0;
    for (const struct command *each = NULL; (each = command_next(each));)
        longest = max_size(longest, command_is_under(each, topic) ? strlen(each->words) : 0);
    struct grid grid = {.columns = 2, .indent = 2};
    for (const struct command *each = group->commands; each->words; each++) {
        if (!command_is_under(each, topic))
            continue;
        AUTO_BUF struct buf words = {0};
        buf_printf(&words, "%-*s", (int)longest, each->words); /* so that the groups line up */
        grid_add(&grid, STYLE_PLAIN, buf_string(&words));
        grid_add(&grid, STYLE_PLAIN, each->summary);
    }
    if (grid.count && strcmp(*heading, group->title) != 0) {
        *heading = group->title;
        write_heading(console, group->title);
    }
    finish_wrapped(&grid, console);
}

static void write_groups(struct console *console, const char *topic)
{
    const char *heading = "";
    for (const struct command_group *group = command_groups; group->title; group++)
        write_group(console, group, topic, &heading);
}

void help_for_command(struct console *console, const struct command *command)
{
    AUTO_BUF struct buf usage = {0};
    help_append_usage(&usage, command);
    console_line(console, STYLE_PLAIN, "Usage: %s", buf_string(&usage));
    console_blank_line(console);
    console_line(console, STYLE_PLAIN, "%s.", command->summary);
    if (command->details)
        write_paragraph(console, command->details);
    write_heading(console, "Arguments and flags");
    write_parameters(console, command);
    write_groups(console, command->words);
    write_heading(console, "Example");
    console_line(console, STYLE_PLAIN, "  policyctl %s", command->example);
}

void help_for_topic(struct console *console, const char *topic)
{
    const char *space = *topic ? " " : "";
    console_line(console, STYLE_PLAIN, "Usage: policyctl %s%sCOMMAND [FLAGS]", topic, space);
    write_groups(console, topic);
    write_heading(console, "Flags of every command");
    write_parameters(console, NULL);

    const struct command *first = command_next(NULL);
    while (!command_is_under(first, topic))
        first = command_next(first);
    write_heading(console, "Example");
    console_line(console, STYLE_PLAIN, "  policyctl %s", first->example);
    console_blank_line(console);
    write_paragraph(console,
                    "Exit status: 0 for success or allowed, 1 for denied, 2 for an error.");
}
