#include "common/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

static const struct broker *appointed;
static _Thread_local bool found_gone;

void broker_set(const struct broker *broker)
{
    appointed = broker;
}

/* ENOSYS is the answer of the filter of system calls. */
static bool should_ask(void)
{
    return appointed && (errno == EACCES || errno == EPERM || errno == ENOSYS);
}

/* With the broker gone, the process's own failure stands. */
static bool outcome(bool ok, int own_cause)
{
    found_gone = !ok && errno == ESRCH;
    if (found_gone)
        errno = own_cause;
    return ok;
}

bool broker_was_gone(void)
{
    return found_gone;
}

bool broker_explain(struct error *err)
{
    if (!found_gone)
        return false;
    found_gone = false;
    int cause = errno;
    const struct error own = *err;
    error_set(err, own.code, "%.*s, and the helper process has ended; restart proxyd",
              (int)strcspn(own.message, ";"), own.message);
    errno = cause;
    return false;
}

int broker_open(const char *path, int flags)
{
    found_gone = false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    if (fd >= 0 || !should_ask())
        return fd;
    int cause = errno;
    fd = appointed->open(appointed->context, path);
    return outcome(fd >= 0, cause) ? fd : -1;
}

bool broker_stat(const char *path, struct stat *info)
{
    if (stat(path, info) == 0)
        return true;
    int fd = should_ask() ? appointed->open(appointed->context, path) : -1;
    if (fd < 0)
        return false;
    bool ok = fstat(fd, info) == 0;
    close(fd);
    return ok;
}

bool broker_replace_config(const char *path, struct slice text, mode_t mode, struct error *err)
{
    if (file_replace(path, text, mode, err))
        return true;
    if (!should_ask())
        return false;
    int cause = errno;
    return outcome(appointed->replace_config(appointed->context, text, mode), cause) ||
           FAIL_ERRNO(err, "cannot write %s", path) || broker_explain(err);
}

/* A daemon that was killed leaves its file behind. One that answers is somebody else's. */
static bool sweep(const struct endpoint *endpoint)
{
    struct stat info;
    if (lstat(endpoint->path, &info) != 0)
        return false;
    if (!S_ISSOCK(info.st_mode))
        return true;
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_sockaddr(endpoint, &address);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    int cause = connect(probe, (struct sockaddr *)&address, length) == 0 ? 0 : errno;
    close(probe);
    errno = cause;
    return cause == ECONNREFUSED ? unlink(endpoint->path) == 0 : cause == 0;
}

void broker_sweep(const struct endpoint *endpoint)
{
    if (!sweep(endpoint) && should_ask())
        appointed->sweep(appointed->context, endpoint);
}

bool broker_bind(int fd, const struct endpoint *endpoint)
{
    found_gone = false;
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_sockaddr(endpoint, &address);
    if (endpoint->path[0])
        broker_sweep(endpoint);
    /* Nobody can connect before listen, so the mode is in time. */
    if (bind(fd, (struct sockaddr *)&address, length) == 0)
        return !endpoint->path[0] || chmod(endpoint->path, 0660) == 0;
    int cause = errno;
    return should_ask() && outcome(appointed->bind(appointed->context, fd, endpoint), cause);
}
