/* libyaml's events from a user's text, with errors that a user can act on. This is the layer under
 * common/yaml.h, for code that needs positions rather than values. */
#pragma once

#include <yaml.h>

#include "common/buf.h"
#include "common/error.h"

#define NO_BREAK_SPACE SLICE("\xc2\xa0")
#define NO_BREAK_SPACE_ADVICE "a no-break space (U+00A0) is no space to YAML; type an ordinary one"

struct yaml_source {
    const char *name;
    struct slice text;  /* UTF-8, with no byte-order mark; the events' marks count its characters */
    yaml_event_t event; /* the latest */
    yaml_parser_t parser;
    struct buf converted;
};

/* `source` starts zeroed, borrows `text` and `name`, and must be closed even if this fails. */
MUST_CHECK bool yaml_source_open(struct yaml_source *source, struct slice text, const char *name,
                                 struct error *err);
void yaml_source_close(struct yaml_source *source);

#define AUTO_YAML_SOURCE __attribute__((cleanup(yaml_source_close)))

/* Replaces the latest event with the next. */
MUST_CHECK bool yaml_source_next(struct yaml_source *source, struct error *err);

/* The line, from 1, on which the latest event starts. */
size_t yaml_source_line(const struct yaml_source *source);

/* Puts the name and that line before the error's message. */
void yaml_source_blame(const struct yaml_source *source, struct error *err);
