#include "proxyd/helper/chores.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/broker.h"
#include "common/file.h"
#include "common/settings.h"

static int refusal_of(const struct stat *info)
{
    if (S_ISREG(info->st_mode))
        return 0;
    return S_ISDIR(info->st_mode) ? EISDIR : EACCES;
}

/* Their files look regular, but hold other processes' memory and the kernel's. */
static bool is_of_the_kernel(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) != 0 || system.f_type == PROC_SUPER_MAGIC ||
           system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
           system.f_type == TRACEFS_MAGIC;
}

/* A link such as /proc/PID/fd/N leads to what a process holds, even to a file with no name.
 * Without openat2, links are followed by their text, which reaches only files that have one. */
static int open_by_name(const char *path)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    const struct open_how how = {.flags = flags, .resolve = RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
        return fd;
    char real[PATH_MAX];
    return realpath(path, real) ? open(real, flags | O_NOFOLLOW) : -1;
}

int chore_open(struct chore *chore)
{
    char path[PATH_MAX];
    struct stat info;
    if (!slice_to_string(chore->body, path, sizeof path))
        return ENAMETOOLONG;
    /* Checked before as well as after, since merely opening a device can act on it. */
    if (stat(path, &info) != 0)
        return errno;
    if (refusal_of(&info))
        return refusal_of(&info);
    int fd = open_by_name(path);
    if (fd < 0)
        return errno == ELOOP ? EACCES : errno; /* stat would have met a true loop */
    if (fstat(fd, &info) != 0 || refusal_of(&info) || is_of_the_kernel(fd)) {
        close(fd);
        return EACCES;
    }
    chore->result = fd;
    return 0;
}

int chore_replace_config(struct chore *chore)
{
    mode_t mode;
    if (chore->body.len != sizeof mode)
        return EINVAL;
    memcpy(&mode, chore->body.ptr, sizeof mode);
    char path[PATH_MAX];
    struct stat info;
    if (!realpath(chore->terms->config_file, path) || stat(path, &info) != 0)
        return errno;
    if (refusal_of(&info))
        return refusal_of(&info);
    struct error ignored;
    AUTO_BUF struct buf text = {.secret = true};
    if (!file_read_fd(chore->given, path, SETTINGS_FILE_LIMIT, &text, &ignored))
        return EFBIG;
    return file_replace(path, buf_slice(&text), mode & ACCESSPERMS, &ignored) ? 0 : errno;
}

static bool read_endpoint(const struct chore *chore, struct endpoint *endpoint)
{
    struct error ignored;
    return endpoint_parse(chore->body, endpoint, &ignored);
}

int chore_bind(struct chore *chore)
{
    struct endpoint endpoint;
    if (!read_endpoint(chore, &endpoint))
        return EINVAL;
    return broker_bind(chore->given, &endpoint) ? 0 : errno;
}

int chore_sweep(struct chore *chore)
{
    struct endpoint endpoint;
    if (!read_endpoint(chore, &endpoint))
        return EINVAL;
    broker_sweep(&endpoint);
    return 0;
}
