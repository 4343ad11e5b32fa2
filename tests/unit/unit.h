/* What every unit test includes: cmocka, and a few assertions on our own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/alloc.h"
#include "common/error.h"
#include "common/slice.h"

static inline void assert_slice_equal(struct slice actual, const char *expected)
{
    if (!slice_equal(actual, slice_of(expected)))
        fail_msg("got \"%.*s\", expected \"%s\"", SLICE_ARG(actual), expected);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

/* With its quotes, since any message contains "" or "s". */
static inline void assert_quotes(const char *message, const char *value)
{
    AUTO_FREE char *quoted = xformat("'%s'", value);
    assert_contains(message, quoted);
}

/* Fails with the error's message unless `ok`. */
static inline void assert_ok(bool ok, const struct error *err)
{
    if (!ok)
        fail_msg("%s", err->message);
}
