#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/broker.h"
#include "common/draft.h"

#define READ_SIZE (64 * KIB)

static bool too_large(const char *name, size_t limit, struct error *err)
{
    return FAIL_INVALID(err, "%s is larger than the limit of %zu bytes", name, limit);
}

bool file_read_fd(int fd, const char *name, size_t limit, struct buf *out, struct error *err)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (size_t)info.st_size > limit)
        return too_large(name, limit, err);
    for (size_t total = 0; total <= limit;) {
        char *room = buf_reserve(out, READ_SIZE);
        if (!room)
            return FAIL(err, ERROR_INTERNAL, "no memory to read %s", name);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE));
        if (got < 0)
            return FAIL_ERRNO(err, "cannot read %s", name);
        if (got == 0)
            return true;
        buf_commit(out, (size_t)got);
        total += (size_t)got;
    }
    return too_large(name, limit, err);
}

bool file_read(const char *path, size_t limit, struct buf *out, struct error *err)
{
    int fd = broker_open(path, 0);
    if (fd < 0) {
        error_set_errno(err, "cannot open %s", path);
        if (errno == ENOENT)
            err->code = ERROR_NOT_FOUND;
        return broker_explain(err);
    }
    bool ok = file_read_fd(fd, path, limit, out, err);
    close(fd);
    return ok;
}

bool file_write_all(int fd, struct slice bytes)
{
    while (bytes.len) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.ptr, bytes.len));
        if (written < 0)
            return false;
        bytes = slice_skip(bytes, (size_t)written);
    }
    return true;
}

bool file_sync_parent(const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || FAIL_ERRNO(err, "cannot sync the folder of %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool file_replace(const char *path, struct slice bytes, mode_t mode, struct error *err)
{
    AUTO_FREE char *draft = NULL;
    int fd = draft_create(path, &draft);
    if (fd < 0)
        return FAIL_ERRNO(err, "cannot write %s", path);
    bool ok = fchmod(fd, mode) == 0 && file_write_all(fd, bytes) && fsync(fd) == 0 &&
              rename(draft, path) == 0;
    if (!ok) {
        error_set_errno(err, "cannot write %s", path);
        unlink(draft);
    }
    close(fd);
    return ok && file_sync_parent(path, err);
}

bool file_make_folders(const char *path, struct error *err)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    AUTO_FREE char *partial = xformat("%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0700) != 0 && errno != EEXIST)
            return FAIL_ERRNO(err, "cannot make the folder %s", partial);
        *slash = '/';
    }
    return true;
}
