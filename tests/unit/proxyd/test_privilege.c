/* Each attempt is made by two children. The free one shows that it is the confinement that stops
 * the other. */
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/broker.h"
#include "common/file.h"
#include "proxyd/privilege/privilege.h"
#include "tests/unit/scratch.h"

enum {
    NOT_CONFINED = 255,
    LANDLOCK_WITH_UNIX_SOCKETS = 9,
};

/* Negative, with errno set, if it fails. */
typedef long attempt(void);

static const struct endpoint outer_socket = {.path = "outer.sock"};

static int errno_of(attempt *try, bool confined)
{
    pid_t child = fork();
    if (child == 0) {
        struct error err;
        if (confined && !privilege_drop("home", &err))
            _exit(NOT_CONFINED);
        _exit(try() < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

#define assert_stopped(try, cause)                                                                 \
    (assert_int_equal(errno_of(try, true), cause), assert_int_equal(errno_of(try, false), 0))

static void prepare(long landlock_version)
{
    struct error err;
    if (landlock_version && syscall(SYS_landlock_create_ruleset, NULL, 0L, 1L) < landlock_version)
        skip();
    assert_ok(file_make_folders("home", &err) && file_replace("outer", SLICE("x"), 0600, &err),
              &err);
}

static long execute(void)
{
    return execl("/bin/true", "true", (char *)NULL);
}

static long execute_at(void)
{
    return syscall(SYS_execveat, AT_FDCWD, "/bin/true", (char *[]){"true", NULL}, environ, 0);
}

static long make_process(void)
{
    return fork();
}

static long leave_namespaces(void)
{
    return unshare(0);
}

static long open_other_socket(void)
{
    return socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
}

static long make_set_user_id(void)
{
    return chmod("outer", 04700);
}

static long make_link(void)
{
    return symlink("../outer", "home/link");
}

static long change_process(void)
{
    return prctl(PR_SET_KEEPCAPS, 1L, 0L, 0L, 0L);
}

static void test_calls_off_the_list_fail(void **state)
{
    (void)state;
    prepare(0);
    assert_stopped(execute, ENOSYS);
    assert_stopped(execute_at, ENOSYS);
    assert_stopped(make_process, ENOSYS);
    assert_stopped(leave_namespaces, ENOSYS);
    assert_stopped(open_other_socket, ENOSYS);
    assert_stopped(make_set_user_id, ENOSYS);
    assert_stopped(make_link, ENOSYS);
    assert_stopped(change_process, ENOSYS);
}

static long read_outside(void)
{
    return open("outer", O_RDONLY);
}

static long write_outside(void)
{
    return open("outer", O_WRONLY);
}

static long create_outside(void)
{
    return mkdir("other", 0700);
}

static long remove_outside(void)
{
    return unlink("outer");
}

static void test_files_outside_the_home_are_out_of_reach(void **state)
{
    (void)state;
    prepare(1);
    assert_stopped(read_outside, EACCES);
    assert_stopped(write_outside, EACCES);
    assert_stopped(create_outside, EACCES);
    assert_stopped(remove_outside, EACCES);
}

static long connect_outside(void)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_sockaddr(&outer_socket, &address);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, length);
}

static void test_sockets_outside_the_home_are_out_of_reach(void **state)
{
    (void)state;
    prepare(LANDLOCK_WITH_UNIX_SOCKETS);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_true(broker_bind(fd, &outer_socket) && listen(fd, 2) == 0);
    assert_stopped(connect_outside, EACCES);
    close(fd);
}

static long signal_parent(void)
{
    return kill(getppid(), 0);
}

static long aim_signals_at_parent(void)
{
    return fcntl(socket(AF_UNIX, SOCK_STREAM, 0), F_SETOWN, getppid());
}

static long ask_for_signals(void)
{
    return fcntl(socket(AF_UNIX, SOCK_STREAM, 0), F_SETFL, O_ASYNC);
}

static void test_no_other_process_can_be_signalled(void **state)
{
    (void)state;
    prepare(0);
    assert_stopped(signal_parent, ENOSYS);
    assert_stopped(aim_signals_at_parent, ENOSYS);
    assert_stopped(ask_for_signals, ENOSYS);
}

static void *use_home(void *ok)
{
    struct error err;
    *(bool *)ok = file_replace("home/file", SLICE("x"), 0600, &err);
    return NULL;
}

static long use_home_from_thread(void)
{
    pthread_t thread;
    bool ok = false;
    errno = EIO;
    return pthread_create(&thread, NULL, use_home, &ok) || pthread_join(thread, NULL) || !ok ? -1
                                                                                             : 0;
}

static void test_threads_start_and_write_the_home(void **state)
{
    (void)state;
    prepare(0);
    assert_int_equal(errno_of(use_home_from_thread, true), 0);
    assert_int_equal(access("home/file", F_OK), 0);
}

static void test_a_free_process_is_not_called_confined(void **state)
{
    (void)state;
    json_auto_t *measures = privilege_describe();
    assert_true(json_is_false(json_object_get(measures, "seccomp")));
    assert_true(json_is_false(json_object_get(measures, "landlock")));
    assert_true(json_is_false(json_object_get(measures, "no_core_dumps")));
}

static long describe_under_other_rules(void)
{
    const struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_DIR};
    long ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return -1;
    json_auto_t *measures = privilege_describe();
    errno = EINVAL;
    return json_is_false(json_object_get(measures, "landlock")) ? 0 : -1;
}

static void test_rules_that_only_forbid_listing_do_not_pass_for_ours(void **state)
{
    (void)state;
    prepare(1);
    assert_int_equal(errno_of(describe_under_other_rules, false), 0);
}

#ifdef __SANITIZE_ADDRESS__
static void *lose_memory(void *unused)
{
    static void *volatile pointer;
    pointer = malloc(1234);
    pointer = unused;
    return pointer;
}

static long leak_and_exit(void)
{
    pthread_t thread;
    dup2(open("home/report", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
    pthread_create(&thread, NULL, lose_memory, NULL);
    pthread_join(thread, NULL);
    exit(0);
}

static void test_a_leak_is_still_found(void **state)
{
    (void)state;
    prepare(0);
    assert_int_not_equal(errno_of(leak_and_exit, true), 0);
    struct error err;
    AUTO_BUF struct buf report = {0};
    assert_ok(file_read("home/report", MIB, &report, &err), &err);
    assert_contains(buf_string(&report), "leak of 1234 byte");
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_calls_off_the_list_fail),
        SCRATCH_TEST(test_files_outside_the_home_are_out_of_reach),
        SCRATCH_TEST(test_sockets_outside_the_home_are_out_of_reach),
        SCRATCH_TEST(test_no_other_process_can_be_signalled),
        SCRATCH_TEST(test_threads_start_and_write_the_home),
        cmocka_unit_test(test_a_free_process_is_not_called_confined),
        SCRATCH_TEST(test_rules_that_only_forbid_listing_do_not_pass_for_ours),
#ifdef __SANITIZE_ADDRESS__
        SCRATCH_TEST(test_a_leak_is_still_found),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
