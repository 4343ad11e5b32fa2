#include "proxyd/metrics/report.h"

const json_t *report_find(const struct report *report, const char *path)
{
    const json_t *value = report->status;
    for (struct slice rest = slice_of(path), key; slice_next(&rest, '.', &key);)
        value = json_object_getn(value, key.ptr, key.len);
    return value;
}

bool report_says(const struct report *report, const char *path, const char *text)
{
    const char *actual = json_string_value(report_find(report, path));
    return actual && strcmp(actual, text) == 0;
}
