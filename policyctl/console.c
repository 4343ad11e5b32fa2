#include "policyctl/console.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/file.h"
#include "common/quote.h"
#include "common/text.h"

#define CLEAR_LINE "\r\033[K"

enum {
    USUAL_WIDTH = 80,
    TERMINAL_LINE_SIZE = 4096, /* the kernel drops what is typed beyond this */
};

static const char *const style_codes[] = {
    [STYLE_BOLD] = "\033[1m",
    [STYLE_DIM] = "\033[2m",
    [STYLE_GOOD] = "\033[32m",
    [STYLE_BAD] = "\033[31m",
};

static bool colour_is_wanted(void)
{
    const char *refused = getenv("NO_COLOR");
    return !(refused && *refused) && !slice_equal(slice_of(getenv("TERM")), SLICE("dumb"));
}

struct console console_detect(void)
{
    struct console console = {.interactive = isatty(STDIN_FILENO) && isatty(STDERR_FILENO)};
    if (isatty(STDOUT_FILENO)) {
        struct winsize size = {0};
        bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col;
        console.width = known ? size.ws_col : USUAL_WIDTH;
        console.colour = colour_is_wanted();
    }
    return console;
}

void console_free(struct console *console)
{
    buf_free(&console->out);
    buf_free(&console->notes);
}

void console_flush_notes(struct console *console)
{
    if (file_write_all(STDERR_FILENO, buf_slice(&console->notes)))
        buf_truncate(&console->notes, 0);
}

bool console_flush(struct console *console, struct error *err)
{
    bool ok = true;
    if (console->out.failed)
        ok = FAIL(err, ERROR_INTERNAL, "no memory for the output");
    else if (!file_write_all(STDOUT_FILENO, buf_slice(&console->out)))
        ok = FAIL_ERRNO(err, "cannot write to standard output");
    buf_truncate(&console->out, 0);
    console_flush_notes(console);
    return ok;
}

void console_put(struct console *console, enum style style, struct slice text)
{
    bool styled = console->colour && style != STYLE_PLAIN && text.len;
    buf_append_string(&console->out, styled ? style_codes[style] : "");
    buf_append(&console->out, text);
    buf_append_string(&console->out, styled ? "\033[0m" : "");
}

__attribute__((format(printf, 2, 0))) static void append_escaped(struct buf *out,
                                                                 const char *format, va_list args)
{
    AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    text = xcheck(text);
    quote_for_terminal(out, slice_of(text));
}

void console_line(struct console *console, enum style style, const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list args;
    va_start(args, format);
    append_escaped(&line, format, args);
    va_end(args);
    console_put(console, style, buf_slice(&line));
    buf_append_byte(&console->out, '\n');
}

void console_lines(struct console *console, const char *text)
{
    struct slice rest = slice_trim(slice_of(text)), line;
    while (slice_next(&rest, '\n', &line))
        console_line(console, STYLE_PLAIN, "%.*s", SLICE_ARG(line));
}

void console_blank_line(struct console *console)
{
    buf_append_byte(&console->out, '\n');
}

void console_json(struct console *console, const json_t *value, bool may_indent)
{
    if (console->width) {
        size_t layout = may_indent ? JSON_INDENT(2) : JSON_COMPACT;
        AUTO_FREE char *text = xcheck(json_dumps(value, layout | JSON_ENSURE_ASCII));
        buf_append_string(&console->out, text);
    } else {
        json_append(&console->out, value);
    }
    buf_append_byte(&console->out, '\n');
}

void console_note(struct console *console, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_escaped(&console->notes, format, args);
    va_end(args);
    buf_append_byte(&console->notes, '\n');
}

void console_hint(struct console *console, const char *purpose, const char *arguments, ...)
{
    AUTO_BUF struct buf line = {0};
    buf_printf(&line, "%s: policyctl ", purpose);
    va_list args;
    va_start(args, arguments);
    append_escaped(&line, arguments, args);
    va_end(args);
    if (console->home) {
        buf_append_string(&line, " --home ");
        quote_for_shell(&line, slice_of(console->home));
    }
    console_note(console, "%s", buf_string(&line));
}

void console_show_progress(void *shown, const char *text)
{
    *(bool *)shown = true;
    (void)fprintf(stderr, CLEAR_LINE "%s", SHOWN(slice_of(text)));
}

void console_clear_progress(bool *shown)
{
    if (*shown)
        (void)fputs(CLEAR_LINE, stderr);
    *shown = false;
}

bool console_ask(struct console *console, const char *question)
{
    buf_printf(&console->notes, "%s [y/N] ", question);
    console_flush_notes(console);
    char typed[TERMINAL_LINE_SIZE];
    ssize_t length = read(STDIN_FILENO, typed, sizeof typed);
    struct slice reply = slice_trim((struct slice){typed, length > 0 ? (size_t)length : 0});
    return slice_equal_fold(reply, SLICE("y")) || slice_equal_fold(reply, SLICE("yes"));
}

bool console_confirm(struct console *console, const char *loss, struct error *err)
{
    if (!console->interactive)
        return FAIL_INVALID(err,
                            "this removes %s, and there is no terminal to confirm it on; "
                            "add -f (--force) to go ahead",
                            loss);
    buf_append_string(&console->notes, "This removes ");
    quote_for_terminal(&console->notes, slice_of(loss));
    buf_append_string(&console->notes, ". ");
    return console_ask(console, "Go ahead?") ||
           FAIL_INVALID(err, "not confirmed, so nothing was changed");
}

/* The interrupt key ends the line instead of the process, so that the echo always comes back. */
static ssize_t read_hidden(struct console *console, const struct termios *usual, char *line)
{
    struct termios hidden = *usual;
    hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)(ECHO | ISIG)) | ECHONL | ICANON;
    hidden.c_cc[VEOL] = usual->c_cc[VINTR];
    if (tcsetattr(STDIN_FILENO, TCSANOW, &hidden) != 0)
        return -1;
    buf_append_string(&console->notes, "Secret (not shown): ");
    console_flush_notes(console);
    ssize_t length = read(STDIN_FILENO, line, TERMINAL_LINE_SIZE);
    /* Flushing keeps the rest of a paste from reaching the shell. */
    return tcsetattr(STDIN_FILENO, TCSAFLUSH, usual) == 0 ? length : -1;
}

bool console_read_secret(struct console *console, size_t limit, struct buf *out, struct error *err)
{
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual) != 0)
        return file_read_fd(STDIN_FILENO, "standard input", limit, out, err);
    char *line = xcheck(buf_reserve(out, TERMINAL_LINE_SIZE));
    ssize_t length = read_hidden(console, &usual, line);
    if (length < 0)
        return FAIL_ERRNO(err, "cannot read from the terminal");
    buf_commit(out, (size_t)length);
    if (length == TERMINAL_LINE_SIZE)
        return FAIL_INVALID(err, "the value is longer than a terminal's line; pipe it in instead");
    return (length && line[length - 1] != (char)usual.c_cc[VINTR]) ||
           FAIL_INVALID(err, "no value was entered, so nothing was changed");
}
