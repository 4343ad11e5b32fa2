/* What the helper process refuses to do for the daemon. */
#include <errno.h>
#include <sys/mman.h>

#include "common/broker.h"
#include "proxyd/helper/chores.h"
#include "tests/unit/scratch.h"

static int refusal_to_open(const char *path)
{
    struct chore chore = {.body = slice_of(path), .given = -1, .result = -1};
    int cause = chore_open(&chore);
    assert_int_equal(chore.result, -1);
    return cause;
}

static void test_only_regular_files_are_opened(void **state)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(refusal_to_open("pipe"), EACCES);
    assert_int_equal(refusal_to_open("/dev/null"), EACCES);
    assert_int_equal(refusal_to_open("/proc/self/status"), EACCES);
    assert_int_equal(refusal_to_open(*state), EISDIR);
}

static void test_what_a_process_holds_is_not_opened_through_proc(void **state)
{
    (void)state;
    int held = memfd_create("held", MFD_CLOEXEC);
    assert_true(held >= 0);
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", held);
    assert_int_not_equal(refusal_to_open(link), 0);
    close(held);
}

static void test_only_dead_sockets_are_removed(void **state)
{
    AUTO_FREE char *name = xformat("unix:%s/entry", (char *)*state);
    struct chore chore = {.body = slice_of(name), .given = socket(AF_UNIX, SOCK_STREAM, 0)};
    assert_int_equal(chore_bind(&chore), 0);
    assert_int_equal(listen(chore.given, 1), 0);
    assert_int_equal(chore_sweep(&chore), 0);
    assert_int_equal(access("entry", F_OK), 0);
    close(chore.given);
    assert_int_equal(chore_sweep(&chore), 0);
    assert_int_equal(mknod("entry", S_IFREG | 0600, 0), 0);
    assert_int_equal(chore_sweep(&chore), 0);
    assert_int_equal(access("entry", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_only_regular_files_are_opened),
        SCRATCH_TEST(test_what_a_process_holds_is_not_opened_through_proc),
        SCRATCH_TEST(test_only_dead_sockets_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
