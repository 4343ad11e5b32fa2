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
#include "proxyd/helper/program.h"

enum {
    REQUESTS_FD = STDERR_FILENO + 1,
};

/* `asker` hangs up if the reply is no longer wanted. */
typedef void handler(const struct helper_request *request, struct slice body, int asker,
                     struct helper_reply *reply);

static handler *const handlers[HELPER_REQUEST_KINDS] = {
    [HELPER_RUN] = program_run,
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

static void send_reply(int asker, const struct helper_reply *reply)
{
    send(asker, reply, offsetof(struct helper_reply, output) + reply->length, MSG_NOSIGNAL);
}

static void attend(struct slice packet, int asker)
{
    struct helper_request request;
    if (packet.len < sizeof request)
        return;
    memcpy(&request, packet.ptr, sizeof request);
    if (request.kind >= HELPER_REQUEST_KINDS)
        return;
    struct helper_reply reply = {0};
    pid_t attendant = fork();
    if (attendant == 0) {
        close(REQUESTS_FD);
        handlers[request.kind](&request, slice_skip(packet, sizeof request), asker, &reply);
        send_reply(asker, &reply);
        explicit_bzero(&reply, sizeof reply);
        _exit(0);
    }
    if (attendant < 0) {
        reply.ending = HELPER_NOT_STARTED;
        reply.number = errno;
        send_reply(asker, &reply);
    }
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
    struct descriptors passed = {0};
    for (ssize_t count;
         (count = descriptors_receive(REQUESTS_FD, packet, sizeof packet, &passed)) > 0;) {
        if (passed.count == 1)
            attend((struct slice){packet, (size_t)count}, passed.items[0]);
        descriptors_close(&passed);
        explicit_bzero(packet, (size_t)count);
    }
    /* With SIGCHLD ignored, this returns when every attendant has ended. */
    wait(NULL);
    _exit(0);
}
