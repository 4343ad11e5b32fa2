#include "policyctl/run/keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/file.h"
#include "common/text.h"
#include "policyctl/run/inheritance.h"
#include "policyctl/run/input_filter.h"
#include "policyctl/run/message.h"
#include "policyctl/run/mounts.h"
#include "policyctl/run/namespaces.h"
#include "policyctl/run/network.h"

#define ENVIRONMENT_LIMIT (64 * MIB)

enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

static _Noreturn void give_up(const struct keeper *keeper, const struct error *err)
{
    message_send(keeper->channel, &(struct message){MESSAGE_FAILED, .error = *err}, NULL);
    _exit(EXIT_FAILURE);
}

static bool offer_listeners(const struct keeper *keeper, struct error *err)
{
    struct descriptors listeners = {0};
    bool ok = network_build(&listeners, err);
    if (ok)
        message_send(keeper->channel, &(struct message){MESSAGE_LISTENING}, &listeners);
    descriptors_close(&listeners);
    return ok;
}

/* It may hold the caller's real key, which /proc would go on showing for this process. An
 * environment can have a name twice, and setenv would replace only the first. */
static void forget_variable(const char *name)
{
    char *value = getenv(name);
    unsetenv(name);
    if (value)
        explicit_bzero(value, strlen(value));
}

static bool set_environment(int file, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    if (!file_read_fd(file, "the environment", ENVIRONMENT_LIMIT, &text, err))
        return false;
    json_auto_t *variables = json_parse(buf_slice(&text), err);
    const char *name;
    json_t *value;
    /* They would name a proxy that cannot be reached from here. */
    unsetenv("ALL_PROXY");
    unsetenv("all_proxy");
    json_object_foreach (variables, name, value) {
        forget_variable(name);
        if (json_is_string(value) && setenv(name, json_string_value(value), true) != 0)
            return FAIL(err, ERROR_INTERNAL, "cannot set the variable %s", SHOWN(slice_of(name)));
    }
    return variables != NULL;
}

/* The caller's process group has no number in here, which upsets shells. So where policyctl is a
 * job by itself, and no pipeline or script shares the terminal, the command gets a group too. */
static void take_terminal(const struct keeper *keeper)
{
    if (setpgid(0, 0) == 0)
        tcsetpgrp(keeper->terminal, getpid());
}

/* execvp says EACCES also where a folder on the path cannot be searched, and nothing was found. */
static bool is_missing_from_path(const char *program)
{
    struct slice rest = slice_of(getenv("PATH"));
    if (strchr(program, '/') || !rest.len)
        return false;
    for (struct slice folder; slice_next(&rest, ':', &folder);) {
        AUTO_FREE char *path =
            xformat("%.*s%s%s", SLICE_ARG(folder), folder.len ? "/" : "", program);
        if (access(path, F_OK) == 0)
            return false;
    }
    return true;
}

static _Noreturn void become_command(const struct keeper *keeper, bool foreground)
{
    struct error err;
    if (!namespaces_lock(&err) || !input_filter_install(&err))
        give_up(keeper, &err);
    if (!keeper->command)
        _exit(EXIT_SUCCESS);
    if (foreground)
        take_terminal(keeper);
    inheritance_restore();
    execvp(keeper->command[0], keeper->command);
    int cause = errno;
    if (cause == EACCES && is_missing_from_path(keeper->command[0]))
        cause = ENOENT;
    bool needs_shell = cause == ENOENT && strpbrk(keeper->command[0], " =");
    dprintf(STDERR_FILENO, "policyctl: cannot run '%s': %s%s\n",
            SHOWN(slice_of(keeper->command[0])), strerror(cause),
            needs_shell ? "; for a line of shell, write -- sh -c 'LINE'" : "");
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

static sigset_t set_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static bool take_pending(int signal)
{
    sigset_t set = set_of(signal);
    return sigtimedwait(&set, NULL, &(struct timespec){0}) == signal;
}

/* A SIGCONT wipes out pending stops. So a stop that went to the whole group looks like policyctl's
 * alone if the job was continued before we heard of it, and would stop the command again. */
static bool is_overtaken(int signal)
{
    return (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) && take_pending(SIGCONT);
}

/* The keeper is in policyctl's process group and blocks everything. So a signal that is pending
 * here too went to the whole group, and a command in that group must not get it twice. */
static void pass_signal(const struct keeper *keeper, pid_t command, const struct message *message)
{
    int signal = message->value;
    bool to_group = take_pending(signal);
    pid_t group = getpgid(command); /* 0 while it is policyctl's */
    if (group > 0 && signal == SIGCONT && message->foreground)
        tcsetpgrp(keeper->terminal, group);
    if (group > 0 && (to_group || signal == SIGCONT))
        kill(-group, signal);
    else if (!to_group && !is_overtaken(signal))
        kill(command, signal);
}

static void reap(const struct keeper *keeper, pid_t command)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (child != command)
            continue;
        const struct message report = {MESSAGE_STATUS, status, tcgetpgrp(keeper->terminal) > 0};
        message_send(keeper->channel, &report, NULL);
        if (!WIFSTOPPED(status))
            _exit(EXIT_SUCCESS);
    }
}

static _Noreturn void supervise(const struct keeper *keeper, pid_t command, int children)
{
    struct pollfd watched[] = {{keeper->channel, POLLIN}, {children, POLLIN}};
    for (;;) {
        struct signalfd_siginfo info;
        struct message message;
        if (poll(watched, COUNT_OF(watched), -1) <= 0)
            continue;
        if (watched[1].revents && read(children, &info, sizeof info) > 0)
            reap(keeper, command);
        if (!watched[0].revents)
            continue;
        if (!message_receive(keeper->channel, &message, NULL))
            _exit(EXIT_FAILURE);
        pass_signal(keeper, command, &message);
    }
}

/* The channel's end tells of policyctl's death too, but not to a keeper that is stopped. */
static bool tie_to_parent(struct error *err)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 || FAIL_ERRNO(err, "cannot watch policyctl");
}

void keeper_run(const struct keeper *keeper)
{
    struct error err;
    struct message start;
    struct descriptors environment = {0};
    /* Or `killall policyctl` would signal both, which pass_signal takes for the whole group. */
    prctl(PR_SET_NAME, "postern-keeper");
    if (!namespaces_keep_identity(keeper->user, keeper->group, &err) || !tie_to_parent(&err) ||
        !offer_listeners(keeper, &err))
        give_up(keeper, &err);
    if (!message_receive(keeper->channel, &start, &environment) || environment.count != 1)
        _exit(EXIT_FAILURE);
    if (!mounts_build(keeper->home, &err) || !set_environment(environment.items[0], &err))
        give_up(keeper, &err);
    descriptors_close(&environment);

    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    set = set_of(SIGCHLD);
    int children = signalfd(-1, &set, SFD_CLOEXEC);
    pid_t command = children < 0 ? -1 : fork();
    if (command == 0)
        become_command(keeper, start.foreground);
    if (command > 0)
        supervise(keeper, command, children);
    error_set_errno(&err, "cannot start the command");
    give_up(keeper, &err);
}
