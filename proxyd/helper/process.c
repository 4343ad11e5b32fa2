#include "proxyd/helper/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/descriptors.h"
#include "proxyd/helper/chores.h"
#include "proxyd/helper/program.h"

enum {
    REQUESTS_FD = STDERR_FILENO + 1,
};

static int (*const chores[HELPER_REQUEST_KINDS])(struct chore *chore) = {
    [HELPER_OPEN] = chore_open,
    [HELPER_REPLACE_CONFIG] = chore_replace_config,
    [HELPER_BIND] = chore_bind,
    [HELPER_SWEEP] = chore_sweep,
};

/* Leaves /dev/null as the standard three, a blocking REQUESTS_FD, and nothing else. */
static bool shed_descriptors(int socket)
{
    int kept = fcntl(socket, F_DUPFD, REQUESTS_FD + 1);
    int null = open("/dev/null", O_RDWR);
    if (kept < 0 || null < 0)
        return false;
    for (int fd = 0; fd < REQUESTS_FD; fd++) {
        if (dup2(null, fd) < 0)
            return false;
    }
    if (dup2(kept, REQUESTS_FD) < 0)
        return false;
    closefrom(REQUESTS_FD + 1);
    return fcntl(REQUESTS_FD, F_SETFL, 0) == 0;
}

static bool detach(int socket)
{
    /* Signals meant for the daemon start its drain, which may still need a secret. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    (void)signal(SIGCHLD, SIG_IGN);
    if (!shed_descriptors(socket))
        return false;

    /* Programs that use select, or close every possible descriptor, expect the usual limit. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && descriptors.rlim_cur > FD_SETSIZE) {
        descriptors.rlim_cur = FD_SETSIZE;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    return setsid() >= 0 && chdir("/") == 0;
}

static void send_reply(int asker, const struct helper_reply *reply, int result)
{
    const struct slice bytes = {(const char *)reply,
                                offsetof(struct helper_reply, output) + reply->length};
    if (descriptors_send(asker, bytes, &(struct descriptors){{result}, result >= 0}) < 0)
        shutdown(asker, SHUT_RDWR);
}

static void refuse(int asker, enum helper_ending ending, int cause)
{
    send_reply(asker, &(struct helper_reply){ending, cause}, -1);
}

/* `asker` hangs up if the reply is no longer wanted. */
static _Noreturn void serve_one(const struct helper_request *request, struct chore *chore,
                                int asker)
{
    struct helper_reply reply = {0};
    close(REQUESTS_FD);
    if (request->kind == HELPER_RUN)
        program_run(request, chore->body, asker, &reply);
    else
        reply.number = chores[request->kind](chore);
    if (chore->given >= 0)
        close(chore->given); /* so that the daemon's close is the last */
    send_reply(asker, &reply, chore->result);
    explicit_bzero(&reply, sizeof reply);
    _exit(0);
}

static void attend(const struct helper_terms *terms, struct slice packet,
                   const struct descriptors *passed)
{
    struct helper_request request;
    if (packet.len < sizeof request || !passed->count)
        return;
    memcpy(&request, packet.ptr, sizeof request);
    if (request.kind >= HELPER_REQUEST_KINDS)
        return;
    int asker = passed->items[0];
    if (request.kind == HELPER_RUN && !terms->runs_programs) {
        refuse(asker, HELPER_FORBIDDEN, EPERM);
        return;
    }
    struct chore chore = {terms, slice_skip(packet, sizeof request),
                          passed->count > 1 ? passed->items[1] : -1, -1};
    pid_t attendant = fork();
    if (attendant == 0)
        serve_one(&request, &chore, asker);
    if (attendant < 0)
        refuse(asker, HELPER_NOT_STARTED, errno);
}

void helper_process_start(int socket)
{
    if (!detach(socket))
        _exit(1);
    execl("/proc/self/exe", HELPER_PROCESS_NAME, (char *)NULL);
    helper_process_serve(); /* without /proc, it serves as the copy that it is */
}

void helper_process_serve(void)
{
    static char packet[HELPER_REQUEST_LIMIT];
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, HELPER_PROCESS_NAME);
    struct helper_terms terms;
    if (recv(REQUESTS_FD, &terms, sizeof terms, 0) != sizeof terms)
        _exit(1);
    struct descriptors passed = {0};
    for (ssize_t count;
         (count = descriptors_receive(REQUESTS_FD, packet, sizeof packet, &passed)) > 0;) {
        attend(&terms, (struct slice){packet, (size_t)count}, &passed);
        descriptors_close(&passed);
        explicit_bzero(packet, (size_t)count);
    }
    /* With SIGCHLD ignored, this returns when every attendant has ended. */
    wait(NULL);
    _exit(0);
}
