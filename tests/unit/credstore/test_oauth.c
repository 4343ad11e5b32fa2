#include "common/clock.h"
#include "credstore/oauth_body.h"
#include "credstore/oauth_reply.h"
#include "tests/unit/credstore/fixture.h"

static void forms_are_written_in_one_spelling(void **state)
{
    (void)state;
    static const struct {
        const char *read, *written;
    } cases[] = {
        {"a=b+c&%64=%2f", "a=b%20c&d=%2F"},
        {"a=1&b=&&a=2&a=3\n", "a=1&a=2&a=3&b="},
        {"a=1;b=2", "a=1%3Bb%3D2"},
        {"a=%C3%A9", "a=%C3%A9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUF struct buf out = {0};
        json_auto_t *members = oauth_body_read(slice_of(cases[i].read), OAUTH_FORM);
        oauth_body_write(members, OAUTH_FORM, &out);
        assert_string_equal(buf_string(&out), cases[i].written);
    }
}

static void faulty_forms_are_not_read(void **state)
{
    (void)state;
    static const char *const cases[] = {"a", "a=%", "a=%4", "a=%zz", "a%00b=1", "a=%ff", "%ff=1"};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_null(oauth_body_read(slice_of(cases[i]), OAUTH_FORM));
}

static void tokens_fall_due_before_they_expire(void **state)
{
    (void)state;
    static const struct {
        int64_t lifetime, due_at, expires_at;
    } cases[] = {
        {HOUR, DAY + 59 * MINUTE, DAY + HOUR},
        {MINUTE, DAY + 45 * SECOND, DAY + MINUTE},
        {0, DAY + SECOND / 2, DAY},
        {-1, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct oauth_reply reply = {.lifetime = cases[i].lifetime};
        const struct oauth_login login = oauth_reply_login(&reply, DAY);
        assert_int_equal(login.due_at, cases[i].due_at);
        assert_int_equal(login.expires_at, cases[i].expires_at);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms_are_written_in_one_spelling),
        cmocka_unit_test(faulty_forms_are_not_read),
        cmocka_unit_test(tokens_fall_due_before_they_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
