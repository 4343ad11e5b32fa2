#include "reference/format.h"

static void append_text(struct buf *out, const char *text, bool in_table)
{
    for (bool typed = false; *text; text++) {
        typed ^= *text == '`';
        if (*text == '|' ? in_table : !typed && strchr("\\*<[", *text))
            buf_append_byte(out, '\\');
        buf_append_byte(out, *text);
    }
}

static void write_paragraph(struct buf *out, const char *text)
{
    buf_append_byte(out, '\n');
    append_text(out, text, false);
    buf_append_byte(out, '\n');
}

static void write_heading(struct buf *out, const char *title, const char *text)
{
    buf_append_string(out, "\n### ");
    append_text(out, title, false);
    buf_append_byte(out, '\n');
    write_paragraph(out, text);
}

static void write_row(struct buf *out, const char *const *titles, const char *const *cells)
{
    for (size_t i = 0; titles[i]; i++) {
        buf_append_string(out, "| ");
        append_text(out, cells[i], true);
        buf_append_byte(out, ' ');
    }
    buf_append_string(out, "|\n");
}

static void write_table(struct buf *out, const char *const *titles)
{
    buf_append_byte(out, '\n');
    write_row(out, titles, titles);
    for (; *titles; titles++)
        buf_append_string(out, "|---");
    buf_append_string(out, "|\n");
}

const struct format format_markdown = {
    "<!-- ", " -->", write_heading, write_paragraph, write_table, write_row,
};
