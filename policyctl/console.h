/* What policyctl says. Text gathers in two buffers until it is flushed, so a slow reader never
 * keeps the home locked and tests can read what a command wrote.
 *
 * Everything that is formatted here is escaped, line breaks included: no argument, whoever chose
 * it, can move the cursor or forge a line. */
#pragma once

#include "common/json.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_BAD,
};

/* The zeroed console is one whose output is piped. */
struct console {
    struct buf out;   /* for standard output */
    struct buf notes; /* for standard error */
    size_t width;     /* of the terminal; 0 where there is none, and nothing is cut */
    bool colour;
    bool interactive; /* someone is there to answer a question */
    const char *home; /* if one was named, for the commands that hints suggest */
};

/* A console for this process's descriptors and environment. */
struct console console_detect(void);
void console_free(struct console *console);

/* Writes the output and then the notes. Only a failure to write the output is an error. */
MUST_CHECK bool console_flush(struct console *console, struct error *err);
void console_flush_notes(struct console *console);

/* Part of a line, as it is: the caller has escaped it. */
void console_put(struct console *console, enum style style, struct slice text);

void console_line(struct console *console, enum style style, const char *format, ...)
    PRINTF_LIKE(3);
void console_blank_line(struct console *console);

/* Text that keeps its own line breaks, such as PEM. */
void console_lines(struct console *console, const char *text);

/* One line of JSON. At a terminal it is all ASCII, and indented over several if it `may_indent`. */
void console_json(struct console *console, const json_t *value, bool may_indent);

/* A line on standard error. */
void console_note(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* A note that gives a likely next step: "PURPOSE: policyctl ARGUMENTS". */
void console_hint(struct console *console, const char *purpose, const char *arguments, ...)
    PRINTF_LIKE(3);

/* A listener for common/progress.h, which keeps one line of standard error up to date. `shown` is a
 * bool that says whether that line is there to be cleared. */
void console_show_progress(void *shown, const char *text);
void console_clear_progress(bool *shown);

/* Whether the answer is yes. Only for an interactive console. */
MUST_CHECK bool console_ask(struct console *console, const char *question);

/* Asks at the terminal, and fails unless the answer is yes. Where there is no terminal it fails
 * and names --force. `loss` completes "This removes". */
MUST_CHECK bool console_confirm(struct console *console, const char *loss, struct error *err);

/* Appends standard input to `out`, up to `limit` bytes. At a terminal it asks for one line, and
 * does not show what is typed. */
MUST_CHECK bool console_read_secret(struct console *console, size_t limit, struct buf *out,
                                    struct error *err);
