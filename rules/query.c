#include "rules/query.h"

#include "common/percent.h"
#include "common/text.h"

/* A decoded name or value to compare with. */
struct wanted {
    char bytes[QUERY_TERM_LIMIT];
    size_t length;
    bool open_start, open_end;
    bool ignore_case;
};

static char take_byte(struct slice *text)
{
    bool plus = text->ptr[0] == '+';
    char byte = percent_take(text);
    return (char)(plus ? ' ' : byte);
}

/* Returns the value without its one wildcard. */
static struct slice without_wildcard(struct slice value, bool *at_start, bool *at_end)
{
    *at_end = slice_ends_with(value, SLICE("*"));
    *at_start = !*at_end && slice_starts_with(value, SLICE("*"));
    return slice_skip(slice_head(value, value.len - *at_end), *at_start);
}

static const char *term_fault(struct slice term)
{
    struct slice name;
    struct slice value;
    bool at_start;
    bool at_end;
    if (!slice_cut(term, '=', &name, &value) || name.len == 0)
        return "it has no name before an '='; write name=value";
    if (term.len > QUERY_TERM_LIMIT)
        return "it is longer than 2 KiB; end the value early with '*'";
    if (slice_has(name, '*') || slice_has(without_wildcard(value, &at_start, &at_end), '*'))
        return "it may have one '*', at the start or the end of the value; write %2A for the "
               "character";
    if (slice_has(term, '&'))
        return "it has an '&'; give each term by itself, or write %26 for the character";
    if (percent_has_bad_escape(term))
        return "it has a '%' without two hex digits; write %25 for the character";
    if (slice_has_control(term))
        return "it has a control character; write that percent-encoded";
    return NULL;
}

bool query_term_check(struct slice term, struct error *err)
{
    const char *fault = term_fault(term);
    return !fault || FAIL_INVALID(err, "'%s' is not a valid query term: %s", SHOWN(term), fault);
}

static void read_wanted(struct slice text, enum query_mode mode, struct wanted *wanted)
{
    text = without_wildcard(text, &wanted->open_start, &wanted->open_end);
    wanted->ignore_case = mode == QUERY_ANY_VALUE;
    for (wanted->length = 0; text.len; wanted->length++)
        wanted->bytes[wanted->length] = take_byte(&text);
}

/* What is left of `text` when only its last `count` decoded bytes are kept. */
static struct slice decoded_tail(struct slice text, size_t count)
{
    size_t length = 0;
    for (struct slice rest = text; rest.len; length++)
        take_byte(&rest);
    for (; length > count; length--)
        take_byte(&text);
    return text;
}

static bool is_wanted(const struct wanted *wanted, struct slice text)
{
    if (wanted->open_start)
        text = decoded_tail(text, wanted->length);
    for (size_t i = 0; i < wanted->length; i++) {
        if (text.len == 0)
            return false;
        char byte = take_byte(&text);
        if (wanted->ignore_case ? ascii_lower(byte) != ascii_lower(wanted->bytes[i])
                                : byte != wanted->bytes[i])
            return false;
    }
    return wanted->open_end || text.len == 0;
}

bool query_matches(struct slice target, struct slice term, enum query_mode mode)
{
    struct wanted wanted_name;
    struct wanted wanted_value;
    struct slice name;
    struct slice value;
    slice_cut(term, '=', &name, &value);
    read_wanted(name, mode, &wanted_name);
    read_wanted(value, mode, &wanted_value);

    struct slice path;
    struct slice query;
    struct slice parameter;
    bool matched = false;
    slice_cut(target, '?', &path, &query);
    while (slice_next(&query, '&', &parameter)) {
        slice_cut(parameter, '=', &name, &value);
        if (!is_wanted(&wanted_name, name))
            continue;
        matched = is_wanted(&wanted_value, value);
        if (matched == (mode == QUERY_ANY_VALUE))
            break;
    }
    return matched;
}
