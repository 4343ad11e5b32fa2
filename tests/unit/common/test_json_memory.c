#include "tests/unit/common/support.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/json.h"
#include "common/json_memory.h"

static size_t countdown; /* the allocation at which it reaches zero fails */

static void *allocate(size_t size)
{
    return countdown && --countdown == 0 ? NULL : malloc(size);
}

static void test_a_list_that_cannot_grow_ends_the_process(void **state)
{
    int status;
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        json_t *list = json_array();
        for (countdown = 1; countdown;)
            json_array_append_new(list, json_true());
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 2);
}

/* The parser's buffer grows at a token's 16th byte: here a quote, a letter, a digit, a comma. */
static void test_a_tolerant_thread_parses_all_or_nothing(void **state)
{
    static const char *const texts[] = {"[\"fourteen bytes\"]", "[\"a string that is longer\"]",
                                        "[123456789012345678]", "[123456789012345,6]",
                                        "{\"a\":[{},\"\xc3\xa9\",1.5]}"};
    struct error err;
    (void)state;
    json_memory_tolerate_failure();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_auto_t *whole = json_parse(slice_of(texts[i]), &err);
        for (size_t failing = 1; !countdown; failing++) {
            countdown = failing;
            json_auto_t *value = json_parse(slice_of(texts[i]), &err);
            assert_true(countdown ? json_equal(value, whole) : !value);
        }
        countdown = 0;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_list_that_cannot_grow_ends_the_process),
        cmocka_unit_test(test_a_tolerant_thread_parses_all_or_nothing),
    };
    json_set_alloc_funcs(allocate, free);
    json_memory_install();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
