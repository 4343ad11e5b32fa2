/* --help, made from the table of commands. */
#pragma once

#include "policyctl/command.h"

/* Such as "policyctl ls [SANDBOX] [FLAGS]". */
void help_append_usage(struct buf *out, const struct command *command);

/* Such as "-t, --token VALUE". */
void help_append_name(struct buf *out, const struct parameter *parameter);

void help_for_command(struct console *console, const struct command *command);

/* Lists the commands under `topic`, which is "" for all. */
void help_for_topic(struct console *console, const char *topic);
