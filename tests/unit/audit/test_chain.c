#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/management.h"
#include "audit/prune.h"
#include "audit/verify.h"
#include "common/file.h"
#include "tests/unit/audit/trail.h"

#define LINE "{\"n\":1}\n"
#define SESSION "00000000-0000-4000-8000-000000000000"

static struct audit_writer *open_daemon(const char *home)
{
    return trail_open(home, AUDIT_MODE_DAEMON, (struct audit_limits){0});
}

static void append(struct audit_writer *writer)
{
    struct error err;
    assert_ok(audit_writer_append(writer, SLICE(LINE), 1, &err), &err);
}

static void run_daemon(const char *home)
{
    struct audit_writer *writer = open_daemon(home);
    append(writer);
    audit_writer_close(writer);
}

static json_t *verify(const char *home)
{
    struct error err;
    struct audit_key key;
    AUTO_FREE char *path = xformat("%s/" AUDIT_KEY_FILE, home), *folder = xformat("%s/audit", home);
    assert_ok(audit_key_read(&key, path, true, &err), &err);
    json_t *answer = audit_verify(&(struct verify_request){folder, &key, 1, NULL, home}, &err);
    audit_key_release(&key);
    assert_ok(answer, &err);
    return answer;
}

static void assert_verifies(const char *home, json_int_t files, size_t warnings)
{
    json_auto_t *answer = verify(home);
    if (!json_is_true(json_object_get(answer, "ok")))
        fail_msg("%s", json_string_value(json_object_get(answer, "reason")));
    assert_int_equal(json_integer_value(json_object_get(answer, "files")), files);
    assert_int_equal(json_array_size(json_object_get(answer, "warnings")), warnings);
}

static void assert_blames(const char *home, const char *name)
{
    json_auto_t *answer = verify(home);
    assert_non_null(json_object_get(answer, "file"));
    assert_string_equal(json_string_value(json_object_get(answer, "file")), name);
}

static struct seal_link head_of(const char *home)
{
    struct seal_link head;
    assert_true(audit_chain_read_head(home, &head));
    return head;
}

static char *path_of(const char *home, const char *name, const char *suffix)
{
    return xformat("%s/audit/%s%s", home, name, suffix);
}

static void put(const char *path, struct slice bytes)
{
    struct error err;
    assert_ok(file_replace(path, bytes, 0600, &err), &err);
}

static void every_changed_byte_is_found(void **state)
{
    struct error err;
    AUTO_BUF struct buf text = {0};
    run_daemon(*state);
    run_daemon(*state);
    struct seal_link head = head_of(*state);
    AUTO_FREE char *path = path_of(*state, head.file, "");
    assert_ok(file_read(path, MIB, &text, &err), &err);
    FILE *file = fopen(path, "r+e");
    assert_non_null(file);
    for (size_t i = 0; i < buf_len(&text); i++) {
        char changed = (char)(text.data[i] ^ (i % 2 ? 0x20 : 1));
        assert_int_equal(pwrite(fileno(file), &changed, 1, (off_t)i), 1);
        assert_blames(*state, head.file);
        assert_int_equal(pwrite(fileno(file), &text.data[i], 1, (off_t)i), 1);
    }
    (void)fclose(file);
    assert_verifies(*state, 2, 0);
}

static void crash_after_the_seal_or_the_head_seals_nothing_twice(void **state)
{
    AUTO_FREE char *head_path = xformat("%s/audit.head", (char *)*state);
    run_daemon(*state);
    for (int head_written = 0; head_written < 2; head_written++) {
        struct error err;
        AUTO_BUF struct buf before = {0};
        assert_ok(file_read(head_path, MIB, &before, &err), &err);
        run_daemon(*state);
        struct seal_link head = head_of(*state);
        AUTO_FREE char *finished = path_of(*state, head.file, "");
        AUTO_FREE char *open = path_of(*state, head.file, ".tmp");
        assert_int_equal(rename(finished, open), 0);
        if (!head_written)
            put(head_path, buf_slice(&before));
        assert_verifies(*state, 2 + head_written, 1);
        audit_writer_close(open_daemon(*state));
        assert_string_equal(head_of(*state).hash, head.hash);
        assert_verifies(*state, 2 + head_written, 0);
    }
    assert_int_equal(unlink(head_path), 0);
    run_daemon(*state);
    assert_verifies(*state, 4, 0);
}

static void leftovers_are_sealed_in_order_though_the_clock_went_back(void **state)
{
    const char *names[] = {"audit-20261008T120000Z-" SESSION "-000001.jsonl",
                           "audit-20200101T000000Z-" SESSION "-000002.jsonl"};
    run_daemon(*state);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_of(*state, names[i], ".tmp");
        put(path, SLICE(LINE));
    }
    audit_writer_close(open_daemon(*state));
    assert_string_equal(head_of(*state).file, names[1]);
    assert_verifies(*state, 3, 0);
}

static void edit_of_the_open_file_is_not_blessed(void **state)
{
    struct audit_writer *writer = open_daemon(*state);
    append(writer);
    json_auto_t *status = audit_writer_status(writer);
    FILE *file = fopen(json_string_value(json_object_get(status, "file")), "r+e");
    assert_non_null(file);
    assert_int_equal(pwrite(fileno(file), "2", 1, 5), 1);
    (void)fclose(file);
    audit_writer_close(writer);
    assert_blames(*state, head_of(*state).file);
}

static void seals_that_found_no_room_are_made_later_in_order(void **state)
{
    struct rlimit before;
    struct audit_writer *writer =
        trail_open(*state, AUDIT_MODE_DAEMON, (struct audit_limits){.bytes = 1});
    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    for (int i = 0; i < 3; i++)
        append(writer);
    audit_writer_close(writer);
    writer = open_daemon(*state);
    size_t waiting = trail_count(*state, "*.tmp");
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(waiting, 3);
    for (int tries = 0; tries < 6000 && trail_count(*state, "*.tmp"); tries++)
        usleep(5000);
    assert_verifies(*state, 3, 0);
    assert_contains(head_of(*state).file, "-000003.jsonl");
    audit_writer_close(writer);
}

/* Leaves three files: the fork, the branch's one, and the join. Returns the branch's. */
static struct seal_link take_over(const char *home)
{
    struct error err;
    struct seal_link last;
    struct audit_writer *old = open_daemon(home);
    append(old);
    assert_ok(audit_writer_fork(old, &err), &err);
    assert_null(audit_writer_prune(old, &(struct prune_request){0}, NULL, &err));
    assert_int_equal(err.code, ERROR_HOME_TAKEN);
    append(old);
    struct audit_writer *new = open_daemon(home);
    append(new);
    append(old);
    assert_int_equal(trail_count(home, "*.tmp"), 2);
    assert_ok(audit_writer_end_branch(old, &last, &err), &err);
    audit_writer_close(old);
    assert_verifies(home, 2, 1);
    assert_ok(audit_writer_join(new, &last, &err), &err);
    audit_writer_close(new);
    assert_verifies(home, 3, 0);
    return last;
}

static void old_writer_goes_on_after_one_that_failed(void **state)
{
    struct error err;
    struct audit_writer *old = open_daemon(*state);
    assert_ok(audit_writer_fork(old, &err), &err);
    append(old);
    struct audit_writer *new = open_daemon(*state);
    append(new);
    audit_writer_close(new);
    assert_ok(audit_writer_rejoin(old, &err), &err);
    append(old);
    audit_writer_close(old);
    assert_verifies(*state, 5, 0);
    assert_int_equal(head_of(*state).number, 4);
}

/* A folder in the head's place fails the fork once its file has been sealed. */
static void failed_fork_leaves_no_open_branch(void **state)
{
    struct error err;
    AUTO_FREE char *head = xformat("%s/audit.head", (char *)*state);
    struct audit_writer *writer = open_daemon(*state);
    assert_int_equal(unlink(head), 0);
    assert_int_equal(mkdir(head, 0700), 0);
    assert_false(audit_writer_fork(writer, &err));
    assert_int_equal(rmdir(head), 0);
    audit_writer_close(writer);
    assert_verifies(*state, 2, 0);
}

static void removed_branch_is_found(void **state)
{
    struct seal_link last = take_over(*state);
    AUTO_FREE char *path = path_of(*state, last.file, "");
    assert_int_equal(unlink(path), 0);
    assert_blames(*state, last.file);
}

static void branch_is_pruned_with_its_fork(void **state)
{
    struct error err;
    take_over(*state);
    struct audit_writer *writer = open_daemon(*state);
    json_auto_t *gone = audit_writer_prune(writer, &(struct prune_request){.through = 1},
                                           &(struct audit_action){0}, &err);
    audit_writer_close(writer);
    assert_int_equal(json_integer_value(json_object_get(gone, "files")), 2);
    assert_verifies(*state, 2, 0);
}

static void branch_with_no_file_is_joined(void **state)
{
    struct error err;
    struct seal_link last;
    struct audit_writer *old = open_daemon(*state);
    assert_ok(audit_writer_fork(old, &err) && audit_writer_end_branch(old, &last, &err), &err);
    struct audit_writer *new = open_daemon(*state);
    assert_ok(audit_writer_join(new, &last, &err), &err);
    audit_writer_close(old);
    audit_writer_close(new);
    assert_verifies(*state, 2, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_changed_byte_is_found),
        SCRATCH_TEST(crash_after_the_seal_or_the_head_seals_nothing_twice),
        SCRATCH_TEST(leftovers_are_sealed_in_order_though_the_clock_went_back),
        SCRATCH_TEST(edit_of_the_open_file_is_not_blessed),
        SCRATCH_TEST(seals_that_found_no_room_are_made_later_in_order),
        SCRATCH_TEST(removed_branch_is_found),
        SCRATCH_TEST(old_writer_goes_on_after_one_that_failed),
        SCRATCH_TEST(failed_fork_leaves_no_open_branch),
        SCRATCH_TEST(branch_is_pruned_with_its_fork),
        SCRATCH_TEST(branch_with_no_file_is_joined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
