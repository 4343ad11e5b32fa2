/* Preloaded into the programs under test, to fail an allocation or a socket, kill at a write or
 * move the wall clock. Its orders are in a file that faults.py maps too. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The function of that name that this library hides. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static _Atomic(void *) found;                                                              \
        if (!found)                                                                                \
            found = dlsym(RTLD_NEXT, #name);                                                       \
        (__typeof__(&(name)))found;                                                                \
    })

#define GLANCE_NANOSECONDS 20000000
#define NANOSECONDS 1000000000

/* Each but the last counts down, and its fault comes as it reaches zero. */
static struct orders {
    _Atomic int64_t worker_allocations, other_allocations, writes;
    _Atomic int64_t accepts, listener_watches, connection_watches;
    _Atomic int64_t clock_seconds;
} no_orders, *orders = &no_orders;

static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_worker, is_spared;

__attribute__((constructor)) static void map_orders(void)
{
    const char *path = getenv("FAULT_ORDERS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    void *mapped = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED)
        orders = mapped;
    close(fd);
}

static bool is_due(_Atomic int64_t *count)
{
    return *count > 0 && atomic_fetch_sub(count, 1) == 1;
}

/* Allocation */

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    is_worker = true;
    return REAL(epoll_wait)(fd, events, count, timeout);
}

/* ASan calls this as each thread starts, and ends the process if it fails. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    is_spared = true;
    int result = REAL(pthread_getattr_np)(thread, attributes);
    is_spared = false;
    return result;
}

static bool lacks_memory(void)
{
    bool due =
        !is_spared && is_due(is_worker ? &orders->worker_allocations : &orders->other_allocations);
    if (due)
        errno = ENOMEM;
    return due;
}

void *malloc(size_t size)
{
    return lacks_memory() ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return lacks_memory() ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
    return size && lacks_memory() ? NULL : REAL(realloc)(old, size);
}

/* A sanitizer's versions of these two do not call the above. */
void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : realloc(old, total);
}

char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* Sockets */

int accept4(int fd, __SOCKADDR_ARG peer, socklen_t *size, int flags)
{
    if (!is_worker || !is_due(&orders->accepts))
        return REAL(accept4)(fd, peer, size, flags);
    errno = EHOSTUNREACH;
    return -1;
}

int epoll_ctl(int poller, int operation, int fd, struct epoll_event *event)
{
    int listens;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0 ||
        !is_due(listens ? &orders->listener_watches : &orders->connection_watches))
        return REAL(epoll_ctl)(poller, operation, fd, event);
    errno = ENOSPC;
    return -1;
}

/* Writes. A kill can leave no state on disk but those between two of these calls. */

static void before_write(void)
{
    if (is_due(&orders->writes))
        (void)raise(SIGKILL);
}

#define COUNTED(type, name, parameters, arguments)                                                 \
    type name parameters                                                                           \
    {                                                                                              \
        before_write();                                                                            \
        return REAL(name) arguments;                                                               \
    }

COUNTED(ssize_t, pwrite64, (int fd, const void *bytes, size_t size, off64_t at),
        (fd, bytes, size, at))
COUNTED(int, ftruncate, (int fd, off_t size), (fd, size))
COUNTED(int, ftruncate64, (int fd, off64_t size), (fd, size))
COUNTED(int, fsync, (int fd), (fd))
COUNTED(int, fdatasync, (int fd), (fd))
COUNTED(int, rename, (const char *from, const char *to), (from, to))
COUNTED(int, link, (const char *from, const char *to), (from, to))
COUNTED(int, unlink, (const char *path), (path))

ssize_t write(int fd, const void *bytes, size_t size)
{
    struct stat info;
    if (orders->writes > 0 && fd > STDERR_FILENO && fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        before_write();
    return REAL(write)(fd, bytes, size);
}

/* The wall clock */

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += orders->clock_seconds;
    return result;
}

int gettimeofday(struct timeval *now, void *zone)
{
    int result = REAL(gettimeofday)(now, zone);
    now->tv_sec += orders->clock_seconds;
    return result;
}

time_t time(time_t *copy)
{
    time_t now = REAL(time)(NULL) + orders->clock_seconds;
    return copy ? (*copy = now) : now;
}

/* The kernel ends a wait for a wall time when the clock is set past it. Here the wait ends early
 * now and then, as any may, and so the caller comes back to look at the clock. */
int pthread_cond_clockwait(pthread_cond_t *signal, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *until)
{
    if (clock != CLOCK_REALTIME)
        return REAL(pthread_cond_clockwait)(signal, lock, clock, until);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec > until->tv_sec ||
        (now.tv_sec == until->tv_sec && now.tv_nsec >= until->tv_nsec))
        return ETIMEDOUT;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long nanoseconds = now.tv_nsec + GLANCE_NANOSECONDS;
    const struct timespec soon = {now.tv_sec + nanoseconds / NANOSECONDS,
                                  nanoseconds % NANOSECONDS};
    (void)REAL(pthread_cond_clockwait)(signal, lock, CLOCK_MONOTONIC, &soon);
    return 0;
}

int pthread_cond_timedwait(pthread_cond_t *signal, pthread_mutex_t *lock,
                           const struct timespec *until)
{
    return pthread_cond_clockwait(signal, lock, CLOCK_REALTIME, until);
}
