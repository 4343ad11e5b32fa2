/* Stands in for libFuzzer in the ordinary tests: runs a target on each file of a folder. */
#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "tests/fuzz/fuzz.h"

/* The copy has the file's exact size, so that a read past its end is seen. */
static void replay(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rbe");
    if (!file || fstat(fileno(file), &status) != 0)
        err(1, "%s", path);
    size_t size = (size_t)status.st_size;
    AUTO_FREE uint8_t *data = xcalloc(max_size(size, 1), 1);
    if (fread(data, 1, size, file) != size || fclose(file) != 0)
        err(1, "%s", path);
    (void)fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, size);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: %s FOLDER", argv[0]);
    AUTO_FREE char *pattern = xformat("%s/*", argv[1]);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        errx(1, "%s has no inputs", argv[1]);
    for (size_t i = 0; i < found.gl_pathc; i++)
        replay(found.gl_pathv[i]);
    globfree(&found);
    return 0;
}
