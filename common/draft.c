#include "common/draft.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"

#define MARK ".postern-draft-"

int draft_create(const char *path, char **name)
{
    *name = xformat("%s" MARK "XXXXXX", path);
    return mkostemp(*name, O_CLOEXEC);
}

void draft_sweep(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch("*" MARK "??????", entry->d_name, 0) == 0)
            (void)unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}
