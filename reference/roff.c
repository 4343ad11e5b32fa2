/* The man macros. A table becomes a list of terms, which fits any width. */
#include "reference/format.h"

/* Left alone, these would be typeset as something that cannot be pasted into a shell. */
static const char *escape_of(char byte)
{
    static const char *const escapes[UINT8_MAX + 1] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
        ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    return escapes[(uint8_t)byte];
}

static void write_line(struct buf *out, const char *text)
{
    buf_append_string(out, "\\&"); /* so that a leading period starts no request */
    for (bool typed = false; *text; text++) {
        typed ^= *text == '`';
        if (*text == '`')
            buf_append_string(out, typed ? "\\fB" : "\\fR");
        else if (escape_of(*text))
            buf_append_string(out, escape_of(*text));
        else
            buf_append_byte(out, *text);
    }
    buf_append_byte(out, '\n');
}

static void write_heading(struct buf *out, const char *title, const char *text)
{
    buf_append_string(out, ".SS ");
    write_line(out, title);
    write_line(out, text);
}

static void write_paragraph(struct buf *out, const char *text)
{
    buf_append_string(out, ".PP\n");
    write_line(out, text);
}

static void write_row(struct buf *out, const char *const *titles, const char *const *cells)
{
    size_t last = 1;
    while (cells[last + 1])
        last++;
    buf_append_string(out, ".TP\n");
    write_line(out, cells[0]);
    write_line(out, cells[last]);
    for (size_t i = 1; i < last; i++) {
        if (*cells[i]) {
            buf_printf(out, ".br\n%s: ", titles[i]);
            write_line(out, cells[i]);
        }
    }
}

const struct format format_roff = {".\\\" ", "", write_heading, write_paragraph, NULL, write_row};
