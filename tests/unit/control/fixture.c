#include "tests/unit/control/fixture.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "tests/unit/quoted_json.h"
#include "tests/unit/scratch.h"

struct fixture fixture;
static struct buf contents;

static void close_control(void)
{
    control_close(fixture.control);
    generation_unref(fixture.in_force);
    fixture.control = NULL;
    fixture.in_force = NULL;
}

static void open_control(struct control_options options)
{
    struct error err;
    close_control();
    options.home = fixture.home;
    fixture.control = control_open(&options, &err);
    assert_ok(fixture.control, &err);
}

void fixture_reopen(void)
{
    open_control((struct control_options){0});
}

int fixture_set_up(void **state)
{
    (void)state;
    fixture = (struct fixture){.home = scratch_make()};
    fixture_reopen();
    return 0;
}

int fixture_tear_down(void **state)
{
    (void)state;
    close_control();
    json_decref(fixture.answer);
    buf_free(&contents);
    return scratch_remove(fixture.home);
}

static bool prepare(void *context, struct generation *next, struct error *err)
{
    (void)context;
    assert_null(fixture.prepared);
    if (fixture.refuse_prepare)
        return FAIL(err, ERROR_CONFLICT, "the port is taken");
    fixture.prepared = generation_ref(next);
    return true;
}

static void commit(void *context)
{
    (void)context;
    generation_unref(fixture.in_force);
    fixture.in_force = fixture.prepared;
    fixture.prepared = NULL;
    fixture.commits++;
}

static void abandon(void *context)
{
    (void)context;
    generation_unref(fixture.prepared);
    fixture.prepared = NULL;
    fixture.abandons++;
}

static void describe(void *context, json_t *status)
{
    (void)context;
    json_object_set_new(status, "workers", json_integer(3));
}

void fixture_attach(struct control_options options)
{
    static const struct control_hooks hooks = {
        .prepare = prepare, .commit = commit, .abandon = abandon, .describe = describe};
    struct error err;
    options.daemon = true;
    open_control(options);
    assert_ok(control_attach(fixture.control, &hooks, &err), &err);
}

const json_t *call_ok(const char *operation, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct error err;
    json_auto_t *request = quoted_json(text);
    json_decref(fixture.answer);
    fixture.answer = control_call(fixture.control, operation, request, 4242, &err);
    assert_ok(fixture.answer, &err);
    return fixture.answer;
}

void call_fails(const char *operation, const char *request, enum error_code code, const char *part)
{
    struct error err;
    json_auto_t *parsed = quoted_json(request);
    json_auto_t *answer = control_call(fixture.control, operation, parsed, 4242, &err);
    if (answer)
        fail_msg("%s accepted %s", operation, request);
    assert_contains(err.message, part);
    assert_int_equal(err.code, code);
}

const json_t *answer_at(const char *path)
{
    const json_t *value = fixture.answer;
    struct slice rest = slice_of(path);
    for (struct slice step; slice_next(&rest, '.', &step);) {
        uint64_t index;
        value = slice_to_uint(step, SIZE_MAX, &index) ? json_array_get(value, index)
                                                      : json_object_getn(value, step.ptr, step.len);
    }
    return value;
}

const char *answer_text(const char *path)
{
    const char *text = json_string_value(answer_at(path));
    if (!text)
        fail_msg("no string at %s in %s", path, json_dumps(fixture.answer, 0));
    return text;
}

void assert_answer(const char *path, const char *expected_json)
{
    json_auto_t *expected = quoted_json(expected_json);
    if (!json_equal(answer_at(path), expected))
        fail_msg("%s is not %s in %s", path, expected_json, json_dumps(fixture.answer, 0));
}

void write_home_file(const char *name, const char *text)
{
    struct error err;
    AUTO_FREE char *path = home_path(fixture.home, name);
    assert_ok(file_replace(path, slice_of(text), 0600, &err), &err);
}

struct slice read_home_files(const char *pattern)
{
    struct error err;
    glob_t found;
    AUTO_FREE char *path = home_path(fixture.home, pattern);
    buf_free(&contents);
    if (glob(path, 0, NULL, &found) != 0)
        return SLICE("");
    for (size_t i = 0; i < found.gl_pathc; i++)
        assert_ok(file_read(found.gl_pathv[i], 64 * MIB, &contents, &err), &err);
    globfree(&found);
    return buf_slice(&contents);
}

bool home_files_hold(const char *pattern, const char *text)
{
    return slice_find(read_home_files(pattern), slice_of(text)) != SIZE_MAX;
}
