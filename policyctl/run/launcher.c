#include "policyctl/run/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "common/path.h"
#include "common/text.h"

#define LOG_FILE "proxyd.log"
#define LOG_LIMIT MIB
#define RETRY_PAUSE (5 * MILLISECOND)

/* Returns an error number. The daemon shares nothing with the run, which it may outlive. */
static int spawn_detached(char *const *arguments, int log, pid_t *daemon)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    bool ready = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID) == 0 &&
                 posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0) == 0 &&
                 posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO) == 0 &&
                 posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO) == 0 &&
                 posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) == 0 &&
                 posix_spawn_file_actions_addchdir_np(&files, "/") == 0;
    int result =
        ready ? posix_spawn(daemon, arguments[0], &files, &attributes, arguments, environ) : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return result;
}

static bool start_daemon(const char *home, int log, pid_t *daemon, struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self || ftruncate(log, 0) != 0)
        return FAIL_ERRNO(err, "cannot prepare to start proxyd");
    AUTO_FREE char *program = path_absolute("proxyd", self, err);
    if (!program)
        return false;
    const char *const arguments[] = {program,
                                     "--transient",
                                     "--home",
                                     home,
                                     "--set=listen.proxy=off",
                                     "--set=listen.transparent=off",
                                     "--set=listen.dns=off",
                                     "--set=listen.metrics=off",
                                     NULL};
    int result = spawn_detached((char *const *)arguments, log, daemon);
    return result == 0 ||
           FAIL(err, ERROR_INTERNAL,
                "cannot start %s: %s; install proxyd beside policyctl, or start it yourself",
                program, strerror(result));
}

static void explain_failure(const char *log_path, struct error *err)
{
    AUTO_BUF struct buf log = {0};
    struct slice last = SLICE("");
    if (file_read(log_path, LOG_LIMIT, &log, err)) {
        struct slice rest = slice_trim(buf_slice(&log));
        for (struct slice line; slice_next(&rest, '\n', &line);)
            last = line;
    }
    error_set(err, ERROR_INTERNAL, "proxyd did not start; %s ends with: %.*s", log_path,
              SLICE_ARG(last));
}

static int await_daemon(const char *home, const char *log_path, pid_t daemon, struct error *err)
{
    for (int64_t deadline = clock_monotonic() + HOME_PATIENCE;; usleep(RETRY_PAUSE)) {
        /* Even if ours has ended, another may have taken the home. */
        bool ended = waitpid(daemon, NULL, WNOHANG) != 0;
        int fd = home_connect(home, HOME_PATIENCE, err);
        if (fd >= 0 || err->code != ERROR_NOT_FOUND)
            return fd;
        if (ended || clock_monotonic() >= deadline) {
            explain_failure(log_path, err);
            return -1;
        }
    }
}

static int connect_or_start(const char *home, const char *log_path, int log, struct error *err)
{
    pid_t daemon = -1;
    int fd = home_connect(home, HOME_PATIENCE, err);
    if (fd >= 0 || err->code != ERROR_NOT_FOUND)
        return fd;
    return start_daemon(home, log, &daemon, err) ? await_daemon(home, log_path, daemon, err) : -1;
}

int launcher_connect(const char *home, struct error *err)
{
    int fd = home_connect(home, HOME_PATIENCE, err);
    if (fd >= 0 || err->code != ERROR_NOT_FOUND)
        return fd;

    /* Runs that race take turns by a lock on the log. The daemon gets a separate opening of it,
     * since it would otherwise keep the lock of a run that was killed. */
    AUTO_FREE char *path = home_path(home, LOG_FILE);
    int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    int turn = log < 0 ? -1 : open(path, O_WRONLY | O_CLOEXEC);
    if (turn >= 0 && TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) == 0)
        fd = connect_or_start(home, path, log, err);
    else
        error_set_errno(err, "cannot open and lock %s", path);
    if (turn >= 0)
        close(turn);
    if (log >= 0)
        close(log);
    return fd;
}
