#include "proxyd/privilege/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/log.h"

/* By name, since architectures differ in which they have. Absent on purpose: execve, fork, clone3
 * (whose flags a filter cannot see), ptrace, symlink, chown, mount, unshare, bpf and io_uring. */
static const char free_calls[] =
    /* memory */
    "brk mmap mmap2 mremap munmap mprotect madvise msync mlock mlock2 munlock membarrier "
    /* threads, signals and the process */
    "futex futex_time64 set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu "
    "exit exit_group restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn sigreturn "
    "rt_sigtimedwait rt_sigtimedwait_time64 sigaltstack getpid getppid gettid getuid geteuid "
    "getgid getegid getuid32 geteuid32 getgid32 getegid32 capget getrlimit ugetrlimit getrusage "
    "uname sysinfo getrandom wait4 "
    /* time and waiting */
    "clock_gettime clock_gettime64 clock_getres clock_nanosleep clock_nanosleep_time64 nanosleep "
    "gettimeofday time poll ppoll ppoll_time64 select pselect6 epoll_create1 epoll_ctl epoll_wait "
    "epoll_pwait epoll_pwait2 eventfd2 timerfd_create timerfd_settime timerfd_settime64 "
    /* descriptors */
    "read readv pread64 write writev pwrite64 lseek _llseek close dup dup2 dup3 "
    "flock pipe pipe2 splice sendfile sendfile64 memfd_create "
    /* files, which Landlock narrows */
    "open openat stat lstat fstat stat64 lstat64 fstat64 newfstatat fstatat64 statx statfs fstatfs "
    "statfs64 fstatfs64 access faccessat faccessat2 readlink readlinkat getcwd getdents64 mkdir "
    "mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat fsync fdatasync ftruncate "
    "ftruncate64 fallocate fadvise64 "
    /* sockets that it has */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg"
#ifdef CHECKS_LEAKS
    " ptrace getdents" /* LeakSanitizer stops the threads from a process of its own */
#endif
    ;

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)
#define RISKY_MODES (S_ISUID | S_ISGID | S_IWOTH) /* Landlock does not govern chmod */
#define WHOLE UINT32_MAX
#ifdef __s390__
#define CLONE_FLAGS_AT 1
#else
#define CLONE_FLAGS_AT 0
#endif

/* Allowed if one argument, under a mask, has a value. */
static const struct narrow_call {
    const char *name;
    unsigned argument;
    uint32_t mask, value;
} narrow_calls[] = {
    {"clone", CLONE_FLAGS_AT, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD},
    {"chmod", 1, RISKY_MODES, 0},
    {"fchmod", 1, RISKY_MODES, 0},
    {"fchmodat", 2, RISKY_MODES, 0},
    {"prlimit64", 0, WHOLE, 0},
    {"socket", 0, WHOLE, AF_UNIX},
    {"socketpair", 0, WHOLE, AF_UNIX},
    {"ioctl", 1, WHOLE, FIONREAD},
    {"ioctl", 1, WHOLE, FIONBIO},
    {"ioctl", 1, WHOLE, TCGETS},
    {"ioctl", 1, WHOLE, SIOCOUTQ},
    {"ioctl", 1, WHOLE, SIOCOUTQNSD},
    {"ioctl", 1, WHOLE, SIOCGIFINDEX},
    {"ioctl", 1, WHOLE, SIOCGIFNAME},
    {"prctl", 0, WHOLE, PR_SET_NAME},
    {"prctl", 0, WHOLE, PR_GET_NAME},
    {"prctl", 0, WHOLE, PR_GET_DUMPABLE},
    {"prctl", 0, WHOLE, PR_GET_NO_NEW_PRIVS},
    {"prctl", 0, WHOLE, PR_CAPBSET_READ},
#ifdef CHECKS_LEAKS
    {"clone", CLONE_FLAGS_AT, WHOLE, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED},
    {"prctl", 0, WHOLE, PR_SET_DUMPABLE},
    {"prctl", 0, WHOLE, PR_SET_PTRACER},
    {"prctl", 0, WHOLE, PR_SET_PDEATHSIG},
#endif
};

/* The others, like O_ASYNC, can have the kernel signal another process. */
static const uint32_t fcntl_commands[] = {
    F_DUPFD,      F_DUPFD_CLOEXEC, F_GETFD,      F_SETFD,     F_GETFL,
    F_GETLK,      F_SETLK,         F_SETLKW,     F_OFD_GETLK, F_OFD_SETLK,
    F_OFD_SETLKW, F_GETPIPE_SZ,    F_SETPIPE_SZ, F_GET_SEALS, F_ADD_SEALS,
};

/* Netlink lists this machine's addresses, for the guard. */
static const struct socket_kind {
    uint32_t family, type, protocol;
} socket_kinds[] = {
    {AF_INET, SOCK_STREAM, 0},
    {AF_INET, SOCK_STREAM, IPPROTO_TCP},
    {AF_INET, SOCK_DGRAM, 0},
    {AF_INET, SOCK_DGRAM, IPPROTO_UDP},
    {AF_INET6, SOCK_STREAM, 0},
    {AF_INET6, SOCK_STREAM, IPPROTO_TCP},
    {AF_INET6, SOCK_DGRAM, 0},
    {AF_INET6, SOCK_DGRAM, IPPROTO_UDP},
    {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE},
};

struct draft {
    scmp_filter_ctx filter;
    int failure; /* the first, as a negative errno */
};

static struct scmp_arg_cmp masked(unsigned argument, uint32_t mask, uint32_t value)
{
    return (struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value};
}

/* A call that this architecture lacks has a negative number. So have those that it also reaches
 * through socketcall, and for them libseccomp writes both rules. */
static void allow(struct draft *draft, const char *name, const struct scmp_arg_cmp *conditions,
                  unsigned count)
{
    int number = seccomp_syscall_resolve_name(name);
    if (!draft->failure && number != __NR_SCMP_ERROR)
        draft->failure =
            seccomp_rule_add_array(draft->filter, SCMP_ACT_ALLOW, number, count, conditions);
}

static void allow_free_calls(struct draft *draft)
{
    char names[sizeof free_calls];
    memcpy(names, free_calls, sizeof names);
    for (char *rest = names; rest;)
        allow(draft, strsep(&rest, " "), NULL, 0);
}

static void allow_fcntl(struct draft *draft, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(fcntl_commands); i++) {
        const struct scmp_arg_cmp command = masked(1, WHOLE, fcntl_commands[i]);
        allow(draft, name, &command, 1);
    }
    const struct scmp_arg_cmp flags[] = {masked(1, WHOLE, F_SETFL), masked(2, O_ASYNC, 0)};
    allow(draft, name, flags, COUNT_OF(flags));
}

static void allow_narrow_calls(struct draft *draft)
{
    for (size_t i = 0; i < COUNT_OF(narrow_calls); i++) {
        const struct narrow_call *call = &narrow_calls[i];
        const struct scmp_arg_cmp condition = masked(call->argument, call->mask, call->value);
        allow(draft, call->name, &condition, 1);
    }
    for (size_t i = 0; i < COUNT_OF(socket_kinds); i++) {
        const struct scmp_arg_cmp conditions[] = {
            masked(0, WHOLE, socket_kinds[i].family),
            masked(1, ~(uint32_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), socket_kinds[i].type),
            masked(2, WHOLE, socket_kinds[i].protocol),
        };
        allow(draft, "socket", conditions, COUNT_OF(conditions));
    }
    const struct scmp_arg_cmp itself = masked(0, WHOLE, (uint32_t)getpid());
    allow(draft, "kill", &itself, 1);
    allow(draft, "tgkill", &itself, 1);
}

bool calls_restrict(struct error *err)
{
    if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) < 0) {
        log_warning("this kernel has no seccomp, so proxyd's system calls are not confined");
        return true;
    }
    struct draft draft = {seccomp_init(SCMP_ACT_ERRNO(ENOSYS))};
    if (!draft.filter)
        return FAIL(err, ERROR_INTERNAL, "cannot make a seccomp filter");
    draft.failure = seccomp_attr_set(draft.filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    allow_free_calls(&draft);
    allow_narrow_calls(&draft);
    allow_fcntl(&draft, "fcntl");
    allow_fcntl(&draft, "fcntl64");
    int failure = draft.failure ? draft.failure : seccomp_load(draft.filter);
    seccomp_release(draft.filter);
    errno = -failure;
    return !failure || FAIL_ERRNO(err, "cannot install the seccomp filter");
}

/* The kernel's flag would also be set by a container's filter. With no flags, this call does
 * nothing. */
bool calls_are_restricted(void)
{
    return syscall(SYS_unshare, 0L) != 0 && errno == ENOSYS;
}
