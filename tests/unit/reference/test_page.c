#include "reference/page.h"
#include "tests/unit/unit.h"

#define START "<!-- generated: daemon flags -->\n"
#define END "<!-- end generated -->\n"

static void only_the_marked_part_is_replaced(void **state)
{
    (void)state;
    struct error err;
    AUTO_BUF struct buf out = {0};
    struct slice page = SLICE("before\n" START "stale\n" END "after\n");
    assert_ok(page_fill(&out, page, &format_markdown, &err), &err);
    assert_true(slice_starts_with(buf_slice(&out), SLICE("before\n" START)));
    assert_true(slice_ends_with(buf_slice(&out), SLICE(END "after\n")));
    assert_contains(buf_string(&out), "| `--config FILE` | Read the settings");
    assert_null(strstr(buf_string(&out), "stale"));
}

static void a_wrong_marker_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {START "by hand\n", "has no end"},
        {START "by hand\n" START END, "has no end"},
        {"<!-- generated: Rulez -->\n" END, "no part 'Rulez'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        AUTO_BUF struct buf out = {0};
        assert_false(page_fill(&out, slice_of(cases[i][0]), &format_markdown, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static void roff_is_escaped(void **state)
{
    (void)state;
    AUTO_BUF struct buf out = {0};
    format_roff.paragraph(&out, ".so \\n `--a` '~^\"");
    assert_string_equal(buf_string(&out),
                        ".PP\n\\&.so \\en \\fB\\-\\-a\\fR \\(aq\\(ti\\(ha\\(dq\n");
}

static void markdown_is_escaped(void **state)
{
    (void)state;
    AUTO_BUF struct buf out = {0};
    format_markdown.row(&out, CELLS("Flag", "Meaning"), CELLS("`a|**`", "** <b> [c]"));
    format_markdown.paragraph(&out, "`a|b`");
    assert_string_equal(buf_string(&out), "| `a\\|**` | \\*\\* \\<b> \\[c] |\n\n`a|b`\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_marked_part_is_replaced),
        cmocka_unit_test(a_wrong_marker_is_refused),
        cmocka_unit_test(roff_is_escaped),
        cmocka_unit_test(markdown_is_escaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
