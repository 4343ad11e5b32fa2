#include "proxyd/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

#define VARIABLE "NOTIFY_SOCKET"

static int manager = -1;

static void warn_of_errno(void)
{
    struct error err;
    error_set_errno(&err, "cannot notify the service manager at $" VARIABLE);
    log_warning("%s", err.message);
}

/* A path, or after '@' an abstract name. */
static bool connect_to(int fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!slice_to_string(slice_of(name), address.sun_path, sizeof address.sun_path)) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    const struct timeval patience = {.tv_sec = 5};
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
           connect(fd, (const struct sockaddr *)&address, length) == 0;
}

void notify_open(void)
{
    const char *name = getenv(VARIABLE);
    if (name && name[0]) {
        manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (manager < 0 || !connect_to(manager, name)) {
            warn_of_errno();
            notify_close();
        }
    }
    unsetenv(VARIABLE);
}

static void tell(const char *state)
{
    if (manager >= 0 && TEMP_FAILURE_RETRY(send(manager, state, strlen(state), MSG_NOSIGNAL)) < 0)
        warn_of_errno();
}

void notify_ready(void)
{
    AUTO_FREE char *state = xformat("READY=1\nMAINPID=%d", getpid());
    tell(state);
}

void notify_reloading(void)
{
    AUTO_FREE char *state = xformat("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_monotonic());
    tell(state);
}

void notify_stopping(void)
{
    tell("STOPPING=1");
    notify_close();
}

void notify_close(void)
{
    if (manager >= 0)
        close(manager);
    manager = -1;
}
