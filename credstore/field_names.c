#include "credstore/field_names.h"

#include "common/fields.h"

/* A star at either end stands for any text. The first match counts. */
static const struct {
    struct slice pattern;
    enum field_role role;
} roles[] = {
    {SLICE_INIT("host"), FIELD_STRUCTURAL},
    {SLICE_INIT("content-length"), FIELD_STRUCTURAL},
    {SLICE_INIT("transfer-encoding"), FIELD_STRUCTURAL},
    {SLICE_INIT("connection"), FIELD_STRUCTURAL},
    {SLICE_INIT("keep-alive"), FIELD_STRUCTURAL},
    {SLICE_INIT("te"), FIELD_STRUCTURAL},
    {SLICE_INIT("trailer"), FIELD_STRUCTURAL},
    {SLICE_INIT("upgrade"), FIELD_STRUCTURAL},
    {SLICE_INIT("expect"), FIELD_STRUCTURAL},
    {SLICE_INIT("http2-settings"), FIELD_STRUCTURAL},
    {SLICE_INIT("proxy-*"), FIELD_STRUCTURAL},

    {SLICE_INIT("x-http-method"), FIELD_METHOD},
    {SLICE_INIT("*-method-override"), FIELD_METHOD},

    {SLICE_INIT("user-agent"), FIELD_ECHOED},
    {SLICE_INIT("referer"), FIELD_ECHOED},
    {SLICE_INIT("origin"), FIELD_ECHOED},
    {SLICE_INIT("from"), FIELD_ECHOED},
    {SLICE_INIT("via"), FIELD_ECHOED},
    {SLICE_INIT("forwarded"), FIELD_ECHOED},
    {SLICE_INIT("x-forwarded-for"), FIELD_ECHOED},
    {SLICE_INIT("x-forwarded-host"), FIELD_ECHOED},
    {SLICE_INIT("content-*"), FIELD_ECHOED},
    {SLICE_INIT("access-control-request-*"), FIELD_ECHOED},
    {SLICE_INIT("*request-id"), FIELD_ECHOED},
    {SLICE_INIT("*requestid"), FIELD_ECHOED},
    {SLICE_INIT("*correlation-id"), FIELD_ECHOED},
    {SLICE_INIT("*correlationid"), FIELD_ECHOED},
    {SLICE_INIT("*trace-id"), FIELD_ECHOED},
    {SLICE_INIT("*idempotency-key"), FIELD_ECHOED},
    {SLICE_INIT("traceparent"), FIELD_ECHOED},
    {SLICE_INIT("tracestate"), FIELD_ECHOED},
    {SLICE_INIT("baggage"), FIELD_ECHOED},
    {SLICE_INIT("x-b3-*"), FIELD_ECHOED},
};

static bool matches(struct slice pattern, struct slice name)
{
    size_t fixed = pattern.len - 1;
    if (pattern.ptr[0] == '*')
        return name.len >= fixed &&
               field_is_spelling_of(slice_skip(name, name.len - fixed), slice_skip(pattern, 1));
    if (pattern.ptr[fixed] == '*')
        return field_is_spelling_of(slice_head(name, fixed), slice_head(pattern, fixed));
    return field_is_spelling_of(name, pattern);
}

enum field_role field_role_of(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (matches(roles[i].pattern, name))
            return roles[i].role;
    }
    return FIELD_ORDINARY;
}

static char as_cgi_reads(char byte)
{
    return ascii_lower((char)(byte == '_' ? '-' : byte));
}

bool field_names_collide(struct slice a, struct slice b)
{
    size_t same = 0;
    while (same < min_size(a.len, b.len) && as_cgi_reads(a.ptr[same]) == as_cgi_reads(b.ptr[same]))
        same++;
    return same == a.len && same == b.len;
}
