#include "tests/unit/audit/trail.h"

#include <glob.h>

#include "common/file.h"

struct audit_writer *trail_open(const char *home, enum audit_mode mode, struct audit_limits limits)
{
    struct error err;
    struct audit_writer *writer = audit_writer_open(home, mode, &limits, &err);
    assert_ok(writer, &err);
    return writer;
}

static glob_t find(const char *home, const char *pattern)
{
    AUTO_FREE char *path = xformat("%s/audit/%s", home, pattern);
    glob_t found = {0};
    int result = glob(path, 0, NULL, &found);
    assert_true(result == 0 || result == GLOB_NOMATCH);
    return found;
}

size_t trail_count(const char *home, const char *pattern)
{
    glob_t found = find(home, pattern);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

json_t *trail_read(const char *home, const char *pattern)
{
    glob_t found = find(home, pattern);
    json_t *records = json_array();
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct error err;
        AUTO_BUF struct buf text = {0};
        assert_ok(file_read(found.gl_pathv[i], 64 * MIB, &text, &err), &err);
        for (struct slice rest = buf_slice(&text), line; rest.len;) {
            assert_true(slice_cut(rest, '\n', &line, &rest));
            json_t *record = json_parse(line, &err);
            assert_ok(record, &err);
            if (!json_object_get(record, "seal"))
                json_array_append(records, record);
            json_decref(record);
        }
    }
    globfree(&found);
    return records;
}
