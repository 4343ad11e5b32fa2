#include "proxyd/metrics/spares.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool spares_open(struct spares *spares, struct error *err)
{
    *spares = (struct spares){.original = eventfd(0, EFD_CLOEXEC)};
    while (spares->count < COUNT_OF(spares->held)) {
        int fd = spares->original < 0 ? -1 : fcntl(spares->original, F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
            return FAIL_ERRNO(err, "cannot set descriptors aside for listen.metrics");
        spares->held[spares->count++] = fd;
    }
    return true;
}

void spares_close(struct spares *spares)
{
    while (spares->count)
        spares_release_one(spares);
    if (spares->original >= 0)
        close(spares->original);
}

void spares_release_one(struct spares *spares)
{
    if (spares->count)
        close(spares->held[--spares->count]);
}

void spares_take_back(struct spares *spares, int fd)
{
    if (spares->count < COUNT_OF(spares->held) && dup3(spares->original, fd, O_CLOEXEC) == fd)
        spares->held[spares->count++] = fd;
    else
        close(fd);
}
