/* A tool of the build, which is not installed: postern-reference PAGE OUTPUT
 *
 * Copies a page, in Markdown if its name ends with .md and otherwise in roff. What stands between
 * the comments "generated: PART" and "end generated" is written anew from the tables. */
#include <stdio.h>

#include "common/alloc.h"
#include "common/file.h"
#include "reference/parts.h"

static bool fill(struct buf *out, struct slice page, const struct format *format, struct error *err)
{
    AUTO_FREE char *start = xformat("%sgenerated: ", format->comment_start);
    AUTO_FREE char *end = xformat("%send generated%s", format->comment_start, format->comment_end);
    bool inside = false;
    for (struct slice line; page.len && slice_next(&page, '\n', &line);) {
        bool starts = slice_starts_with(line, slice_of(start));
        if (inside && starts)
            break;
        if (inside && !slice_equal(line, slice_of(end)))
            continue;
        if (inside && format == &format_markdown)
            buf_append_byte(out, '\n'); /* ends a table */
        buf_printf(out, "%.*s\n", SLICE_ARG(line));
        inside = starts;
        struct slice name = slice_head(line, line.len - strlen(format->comment_end));
        if (starts && !part_write(out, format, slice_skip(name, strlen(start)), err))
            return false;
    }
    return !inside || FAIL_INVALID(err, "a generated part has no end; add the line %s", end);
}

static bool generate(const char *source, const char *output, struct error *err)
{
    AUTO_BUF struct buf page = {0};
    AUTO_BUF struct buf filled = {0};
    bool is_markdown = slice_ends_with(slice_of(source), SLICE(".md"));
    return file_read(source, MIB, &page, err) &&
           fill(&filled, buf_slice(&page), is_markdown ? &format_markdown : &format_roff, err) &&
           file_replace(output, buf_slice(&filled), 0644, err);
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc != 3)
        (void)fputs("usage: postern-reference PAGE OUTPUT\n", stderr);
    else if (!generate(argv[1], argv[2], &err))
        (void)fprintf(stderr, "%s: %s\n", argv[1], err.message);
    else
        return 0;
    return 2;
}
