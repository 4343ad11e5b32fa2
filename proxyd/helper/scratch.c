#include "proxyd/helper/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct removal {
    int top;
    unsigned long moved;
    bool progressed;
};

typedef void visitor(struct removal *removal, int folder, const char *name);

bool scratch_make(char path[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");
    /* A path that is cut short loses its Xs, which mkdtemp refuses. */
    (void)snprintf(path, PATH_MAX, "%s/postern-source-XXXXXX",
                   parent && parent[0] == '/' ? parent : "/tmp");
    return mkdtemp(path) != NULL;
}

static void visit(struct removal *removal, int parent, const char *name, visitor *each)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            each(removal, fd, entry->d_name);
    }
    closedir(folder);
}

/* True if it stays because it is a folder with something in it, which its owner may now change. */
static bool resists(struct removal *removal, int folder, const char *name)
{
    bool removed = unlinkat(folder, name, 0) == 0 ||
                   (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0);
    removal->progressed |= removed;
    return !removed && errno == ENOTEMPTY && fchmodat(folder, name, S_IRWXU, 0) == 0;
}

/* Moving deeper folders to the top takes the place of recursion, so depth costs nothing. */
static void remove_or_lift(struct removal *removal, int folder, const char *name)
{
    if (!resists(removal, folder, name))
        return;
    char lifted[32];
    do
        (void)snprintf(lifted, sizeof lifted, "%lu", removal->moved++);
    while (faccessat(removal->top, lifted, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    removal->progressed |= renameat(folder, name, removal->top, lifted) == 0;
}

static void remove_or_empty(struct removal *removal, int top, const char *name)
{
    removal->top = top;
    if (resists(removal, top, name))
        visit(removal, top, name, remove_or_lift);
}

void scratch_remove(const char *path)
{
    struct removal removal = {.progressed = true};
    while (removal.progressed && resists(&removal, AT_FDCWD, path)) {
        removal.progressed = false;
        visit(&removal, AT_FDCWD, path, remove_or_empty);
    }
}
