/* A tool of the build, which is not installed: postern-reference PAGE OUTPUT
 *
 * Fills a page from the tables, in Markdown if its name ends with .md and otherwise in roff. */
#include <stdio.h>

#include "common/file.h"
#include "reference/page.h"

static bool generate(const char *source, const char *output, struct error *err)
{
    AUTO_BUF struct buf page = {0};
    AUTO_BUF struct buf filled = {0};
    bool is_markdown = slice_ends_with(slice_of(source), SLICE(".md"));
    return file_read(source, MIB, &page, err) &&
           page_fill(&filled, buf_slice(&page), is_markdown ? &format_markdown : &format_roff,
                     err) &&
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
