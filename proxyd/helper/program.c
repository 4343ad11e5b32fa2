#include "proxyd/helper/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "proxyd/helper/proxy_variables.h"
#include "proxyd/helper/scratch.h"

enum {
    MOST_ARGUMENTS = 16,
};

struct run {
    pid_t pid;
    int asker, output, child_signals;
    struct helper_reply *reply;
};

static bool split_arguments(struct slice body, char *arguments[MOST_ARGUMENTS + 1])
{
    size_t count = 0;
    for (struct slice word; body.len; arguments[count++] = (char *)word.ptr) {
        if (count == MOST_ARGUMENTS || !slice_cut(body, '\0', &word, &body))
            return false;
    }
    arguments[count] = NULL;
    return count > 0;
}

/* Standard input and error stay /dev/null. Returns an errno. */
static int spawn(struct run *run, char **arguments, const char *folder, int output)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETPGROUP);
    bool ready = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) == 0 &&
                 posix_spawn_file_actions_addchdir_np(&files, folder) == 0 &&
                 setenv("PWD", folder, 1) == 0;
    int cause = ready
                    ? posix_spawnp(&run->pid, arguments[0], &files, &attributes, arguments, environ)
                    : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* Returns an errno. The descriptors close when the attendant exits. */
static int start(struct run *run, struct slice body, const char *folder)
{
    char *arguments[MOST_ARGUMENTS + 1];
    if (!split_arguments(body, arguments))
        return EINVAL;
    /* Orphans come here, so that `stop` can wait for the whole group. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    (void)signal(SIGCHLD, SIG_DFL);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    run->child_signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    int ends[2];
    if (run->child_signals < 0 || pipe2(ends, O_CLOEXEC) != 0 ||
        fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        return errno;
    run->output = ends[0];
    int cause = spawn(run, arguments, folder, ends[1]);
    close(ends[1]);
    return cause;
}

/* Takes all that is waiting. False if that is too much. */
static bool collect(struct run *run)
{
    struct helper_reply *reply = run->reply;
    while (run->output >= 0 && reply->length < sizeof reply->output) {
        ssize_t count =
            read(run->output, reply->output + reply->length, sizeof reply->output - reply->length);
        if (count < 0)
            break;
        reply->length += (size_t)count;
        if (count == 0) {
            close(run->output);
            run->output = -1;
        }
    }
    return reply->length < sizeof reply->output;
}

/* Leaves it unreaped, so that its number still names its group. */
static bool has_ended(const struct run *run, siginfo_t *end)
{
    struct signalfd_siginfo notice;
    while (read(run->child_signals, &notice, sizeof notice) > 0)
        continue;
    *end = (siginfo_t){0};
    return waitid(P_PID, (id_t)run->pid, end, WEXITED | WNOHANG | WNOWAIT) == 0 && end->si_pid;
}

/* Waits for the program and not for the end of its output, which a child may keep open. */
static enum helper_ending watch(struct run *run, int64_t until)
{
    for (;;) {
        siginfo_t end;
        bool ended = has_ended(run, &end);
        if (!collect(run))
            return HELPER_OVERFLOWED;
        if (ended) {
            run->reply->number = end.si_status;
            return end.si_code == CLD_EXITED ? HELPER_EXITED : HELPER_SIGNALLED;
        }
        int64_t left = until - clock_monotonic();
        if (left <= 0)
            return HELPER_TIMED_OUT;
        struct pollfd events[] = {
            {run->asker, POLLIN}, {run->output, POLLIN}, {run->child_signals, POLLIN}};
        const struct timespec wait = {left / SECOND, left % SECOND * 1000};
        if (ppoll(events, COUNT_OF(events), &wait, NULL) > 0 && events[0].revents)
            return HELPER_LOST;
    }
}

static void stop(const struct run *run)
{
    kill(-run->pid, SIGKILL);
    kill(run->pid, SIGKILL); /* it may have left its group */
    while (waitpid(-run->pid, NULL, 0) > 0)
        continue;
}

void program_run(const struct helper_request *request, struct slice body, int asker,
                 struct helper_reply *reply)
{
    char folder[PATH_MAX];
    if (!scratch_make(folder)) {
        reply->ending = HELPER_NO_FOLDER;
        reply->number = errno;
        return;
    }
    proxy_variables_unset(request->withheld_proxies);
    struct run run = {.asker = asker, .reply = reply};
    reply->number = start(&run, body, folder);
    if (run.pid > 0 && !reply->number) {
        reply->ending = watch(&run, clock_monotonic() + request->time_limit);
        stop(&run);
    } else {
        reply->ending = HELPER_NOT_STARTED;
    }
    scratch_remove(folder);
}
