#include <sys/stat.h>

#include "audit/reader.h"
#include "common/clock.h"
#include "tests/unit/scratch.h"

#define RECORD(second)                                                                             \
    "{\"timestamp\":\"1970-01-01T00:00:0" #second "Z\",\"action_type\":\"session\"}\n"

static void append(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void refuse_damage(void *context, const char *path, uint64_t line, const char *cause)
{
    (void)context;
    fail_msg("%s:%d: %s", path, (int)line, cause);
}

static struct audit_reader *open_reader(const char *path, bool follow)
{
    static const struct audit_filter all;
    struct error err;
    struct audit_reader *reader =
        audit_reader_open(&(struct audit_reader_options){path, &all, follow, refuse_damage}, &err);
    assert_ok(reader, &err);
    return reader;
}

/* Reads until there is no more. Each digit is a record's second. */
static void assert_reads(struct audit_reader *reader, const char *seconds)
{
    AUTO_BUF struct buf got = {0};
    for (const struct audit_entry *entry; (entry = audit_reader_next(reader));)
        buf_append_uint(&got, (uint64_t)(entry->time / SECOND));
    assert_string_equal(buf_string(&got), seconds);
}

static void test_files_may_be_renamed_and_pruned_meanwhile(void **state)
{
    append("a.jsonl", RECORD(1) RECORD(2));
    append("b.jsonl", RECORD(3));
    append("c.jsonl.tmp", RECORD(4));
    struct audit_reader *reader = open_reader(*state, false);
    assert_non_null(audit_reader_next(reader));
    append("c.jsonl.tmp", RECORD(5));
    assert_int_equal(unlink("a.jsonl") | unlink("b.jsonl") | rename("c.jsonl.tmp", "c.jsonl"), 0);
    assert_reads(reader, "245");
    audit_reader_close(reader);
}

static void test_copies_count_once_even_if_out_of_order(void **state)
{
    append("a.jsonl", RECORD(2) RECORD(5) RECORD(3) RECORD(7));
    append("a.jsonl.tmp", RECORD(2));
    append("early copy.jsonl.tmp", RECORD(2) RECORD(5) RECORD(3) "{\"time");
    append("other.jsonl", RECORD(1) RECORD(6) RECORD(8));
    assert_int_equal(symlink(".", "circle"), 0);
    struct audit_reader *reader = open_reader(*state, false);
    assert_reads(reader, "1253678");
    audit_reader_close(reader);
}

static void test_follows_through_rotation_and_recovery(void **state)
{
    append("a.jsonl", RECORD(1));
    append("b.jsonl.tmp", RECORD(2) "{");
    struct audit_reader *reader = open_reader(*state, true);
    assert_reads(reader, "");
    append("b.jsonl.tmp", &RECORD(3) "{\"torn"[1]);
    assert_reads(reader, "3");
    assert_int_equal(truncate("b.jsonl.tmp", 2 * (sizeof RECORD(0) - 1)), 0);
    append("b.jsonl.tmp", RECORD(4));
    assert_int_equal(rename("b.jsonl.tmp", "b.jsonl"), 0);
    append("c.jsonl", RECORD(5));
    append("d.jsonl.tmp", "");
    assert_reads(reader, "45");
    append("d.jsonl.tmp", RECORD(6));
    assert_reads(reader, "6");
    audit_reader_close(reader);
}

static void test_follows_a_folder_that_comes_later(void **state)
{
    (void)state;
    struct audit_reader *reader = open_reader("audit", true);
    assert_reads(reader, "");
    assert_int_equal(mkdir("audit", 0700), 0);
    append("audit/a.jsonl.tmp", RECORD(1));
    assert_reads(reader, "1");
    audit_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_files_may_be_renamed_and_pruned_meanwhile),
        SCRATCH_TEST(test_copies_count_once_even_if_out_of_order),
        SCRATCH_TEST(test_follows_through_rotation_and_recovery),
        SCRATCH_TEST(test_follows_a_folder_that_comes_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
