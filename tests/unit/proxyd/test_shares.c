#include "proxyd/net/shares.h"
#include "tests/unit/unit.h"

static size_t take_all(struct shares *shares, uint64_t sandbox)
{
    size_t count = 0;
    while (shares_take(shares, sandbox, 64, 24))
        count++;
    return count;
}

static void test_greedy_sandboxes_leave_room(void **state)
{
    (void)state;
    struct shares shares = {0};
    assert_int_equal(take_all(&shares, 1), 24);
    assert_int_equal(take_all(&shares, 2), 20);
    assert_int_equal(take_all(&shares, 3), 10);
    assert_int_equal(take_all(&shares, 4), 5);
    for (int i = 0; i < 24; i++)
        shares_give(&shares, 1);
    assert_int_equal(take_all(&shares, 1), 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_greedy_sandboxes_leave_room)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
