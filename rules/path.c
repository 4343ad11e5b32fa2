#include "rules/path.h"

#include "common/percent.h"
#include "common/text.h"

/* Routes are FNV-1a hashes. A collision only costs a needless match, so they need no key. */
#define ROUTE_OF_ROOT UINT32_C(2166136261)
#define ROUTE_PRIME UINT32_C(16777619)

static struct slice without_query(struct slice target)
{
    struct slice path;
    struct slice query;
    slice_cut(target, '?', &path, &query);
    return path;
}

/* Takes the next segment, still encoded, off `rest`: what follows the path's first slash. */
static bool next_segment(struct slice *rest, unsigned reading, struct slice *segment)
{
    while (rest->len) {
        bool separated = false;
        bool in_parameters = false;
        *segment = slice_head(*rest, 0);
        while (rest->len && !separated) {
            bool slash = rest->ptr[0] == '/';
            char byte = percent_take(rest);
            separated = slash || (reading & PATH_MORE_SEPARATORS && (byte == '/' || byte == '\\'));
            in_parameters |= reading & PATH_DROP_PARAMETERS && byte == ';';
            if (!separated && !in_parameters)
                segment->len = (size_t)(rest->ptr - segment->ptr);
        }
        /* An empty segment that nothing follows is only the final slash. */
        if (segment->len || (separated && !(reading & PATH_DROP_EMPTY)))
            return true;
    }
    return false;
}

static size_t decode(struct slice encoded, char *out)
{
    size_t length = 0;
    while (encoded.len)
        out[length++] = percent_take(&encoded);
    return length;
}

static void fold(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = ascii_lower(bytes[i]);
}

static bool is_dot_segment(struct slice segment)
{
    size_t dots = 0;
    while (segment.len) {
        if (percent_take(&segment) != '.' || ++dots > 2)
            return false;
    }
    return dots > 0;
}

const char *path_fault(struct slice target)
{
    struct slice path = without_query(target);
    if (target.len > PATH_TARGET_LIMIT)
        return "the path and query are longer than the 64 KiB that rules can judge";
    if (path.len && path.ptr[0] != '/')
        return "the path does not start with '/'";
    if (slice_has(target, '#'))
        return "the path or query has a '#', which must be written %23";
    if (percent_has_bad_escape(path))
        return "the path has a '%' without two hex digits, which must be written %25";
    if (slice_has(path, '\0') || slice_find(path, SLICE("%00")) != SIZE_MAX)
        return "the path has a NUL byte";
    /* The reading that cuts most finds every dot segment that any other would. */
    struct slice segment;
    for (path = slice_skip(path, 1); next_segment(&path, PATH_EVERY_HABIT, &segment);) {
        if (is_dot_segment(segment))
            return "the path has a '.' or '..' segment, which servers resolve differently";
    }
    return NULL;
}

unsigned path_habits(struct slice target)
{
    unsigned habits = 0;
    char previous = '\0';
    for (struct slice path = without_query(target); path.len;) {
        bool slash = path.ptr[0] == '/';
        char byte = percent_take(&path);
        if (byte == '\\' || (byte == '/' && !slash))
            habits |= PATH_MORE_SEPARATORS;
        if (byte == ';')
            habits |= PATH_DROP_PARAMETERS;
        if ((previous == '/' || previous == '\\') && (byte == '/' || byte == '\\' || byte == ';'))
            habits |= PATH_DROP_EMPTY;
        previous = byte;
    }
    return habits;
}

void path_read(struct slice target, unsigned reading, struct path *path)
{
    INVARIANT(target.len <= sizeof path->bytes);
    struct slice rest = slice_skip(without_query(target), 1);
    struct slice segment;
    path->reading = reading;
    path->folded = false;
    path->length = 0;
    while (next_segment(&rest, reading, &segment)) {
        path->bytes[path->length++] = '\0';
        path->length += decode(segment, path->bytes + path->length);
    }
}

void path_fold(struct path *path)
{
    fold(path->bytes, path->length);
    path->folded = true;
}

/* The first and last pieces between stars are anchored. The others go as far left as they can,
 * which never has to be undone. */
static bool segment_matches(struct slice pattern, struct slice text, bool folded)
{
    char decoded[PATH_PATTERN_LIMIT];
    struct slice encoded;
    for (bool first = true; slice_next(&pattern, '*', &encoded); first = false) {
        if (encoded.len > 3 * text.len)
            return false;
        struct slice piece = {decoded, decode(encoded, decoded)};
        if (folded)
            fold(decoded, piece.len);
        if (!pattern.ptr)
            return first ? slice_equal(text, piece) : slice_ends_with(text, piece);
        size_t offset = slice_find(first ? slice_head(text, piece.len) : text, piece);
        if (offset == SIZE_MAX)
            return false;
        text = slice_skip(text, offset + piece.len);
    }
    return false;
}

/* Takes a segment off the bytes of a path that has been read. */
static struct slice take_decoded(struct slice *rest)
{
    struct slice segment;
    struct slice after;
    slice_cut(slice_skip(*rest, 1), '\0', &segment, &after);
    *rest = slice_skip(*rest, segment.len + 1);
    return segment;
}

bool path_matches(const struct path *path, struct slice pattern)
{
    struct slice parts[PATH_PATTERN_SEGMENTS + 1];
    size_t count = 0;
    for (pattern = slice_skip(pattern, 1); next_segment(&pattern, path->reading, &parts[count]);)
        INVARIANT(++count <= PATH_PATTERN_SEGMENTS);

    /* After a mismatch only the latest `**` takes one more segment: earlier ones cannot help. */
    struct slice rest = {path->bytes, path->length};
    struct slice retry_rest = {0};
    size_t retry_part = 0;
    size_t part = 0;
    while (rest.len || part < count) {
        if (part < count && slice_equal(parts[part], SLICE("**"))) {
            if (++part == count)
                return true;
            retry_part = part;
            retry_rest = rest;
        } else if (part < count && rest.len &&
                   segment_matches(parts[part], take_decoded(&rest), path->folded)) {
            part++;
        } else if (retry_rest.len) {
            take_decoded(&retry_rest);
            rest = retry_rest;
            part = retry_part;
        } else {
            return false;
        }
    }
    return true;
}

/* A path loses its final slash, so a pattern that kept its own would match nothing. */
static struct slice without_final_slash(struct slice regex)
{
    if (!slice_ends_with(regex, SLICE("/")))
        return regex;
    struct slice rest = slice_head(regex, regex.len - 1);
    size_t backslashes = 0;
    while (rest.ptr[rest.len - 1 - backslashes] == '\\')
        backslashes++;
    rest.len -= backslashes % 2;
    bool is_root =
        rest.len == strlen(REGEX_PREFIX) || slice_has(SLICE("^|"), rest.ptr[rest.len - 1]);
    return is_root ? regex : rest;
}

struct regex *path_regex_compile(struct slice pattern, bool ignore_case, struct error *err)
{
    return regex_compile(without_final_slash(pattern), ignore_case, err);
}

enum match path_regex_match(const struct path *path, const struct regex *regex)
{
    char joined[sizeof path->bytes];
    joined[0] = '/';
    for (size_t i = 1; i < path->length; i++)
        joined[i] = (char)(path->bytes[i] ? path->bytes[i] : '/');
    return regex_match(regex, (struct slice){joined, max_size(path->length, 1)});
}

static const char *pattern_fault(struct slice pattern)
{
    if (!slice_starts_with(pattern, SLICE("/")))
        return "it does not start with '/'; write one like /repos/**";
    if (pattern.len > PATH_PATTERN_LIMIT)
        return "it is longer than 2 KiB; shorten it with '*' or '**'";
    if (slice_has(pattern, '?'))
        return "a path ends at '?'; use --query name=value, or write %3F for the character";
    if (slice_has_control(pattern))
        return "it has a control character; write that percent-encoded";
    struct slice rest = slice_skip(pattern, 1);
    struct slice segment;
    for (size_t count = 1; next_segment(&rest, PATH_MORE_SEPARATORS, &segment); count++) {
        if (count > PATH_PATTERN_SEGMENTS)
            return "it has more than 64 segments; shorten it with '**'";
    }
    return NULL;
}

bool path_pattern_check(struct slice pattern, struct error *err)
{
    if (regex_is_meant(pattern) && pattern.len > PATH_PATTERN_LIMIT)
        return FAIL_INVALID(err, "'%s' is longer than 2 KiB; split it", SHOWN(pattern));
    if (regex_is_meant(pattern))
        return regex_check(pattern, err);
    const char *fault = pattern_fault(pattern);
    if (fault)
        return FAIL_INVALID(err, "'%s' is not a valid path pattern: %s", SHOWN(pattern), fault);
    fault = path_fault(pattern);
    return !fault || FAIL_INVALID(err,
                                  "'%s' can match no request: %s; write the path as a "
                                  "well-formed request would",
                                  SHOWN(pattern), fault);
}

bool path_literal_pattern(struct slice target, struct buf *out)
{
    struct slice path = without_query(target);
    size_t start = buf_len(out);
    if (out->failed || path.len > PATH_PATTERN_LIMIT || path_fault(target))
        return false;
    buf_append_byte(out, '/');
    for (size_t i = 1; i < path.len; i++) {
        uint8_t byte = (uint8_t)path.ptr[i];
        if (byte == '*' || byte <= ' ' || byte >= 0x7f)
            buf_printf(out, "%%%02X", byte);
        else
            buf_append_byte(out, path.ptr[i]);
    }
    if (!out->failed && !pattern_fault(slice_skip(buf_slice(out), start)))
        return true;
    buf_truncate(out, start);
    return false;
}

static uint32_t extend_route(uint32_t route, struct slice segment)
{
    route = (route ^ '/') * ROUTE_PRIME;
    for (size_t i = 0; i < segment.len; i++)
        route = (route ^ (uint8_t)ascii_lower(segment.ptr[i])) * ROUTE_PRIME;
    return route;
}

/* Whether it has no wildcard and is the same under every reading. */
static bool is_plain_segment(struct slice segment)
{
    return segment.len && !slice_has(segment, '*') && !slice_has(segment, '%') &&
           !slice_has(segment, ';') && !slice_has(segment, '\\');
}

static bool all_start_with_segments(const char *const *patterns, size_t count, size_t length)
{
    for (size_t i = 1; i < count; i++) {
        if (strncmp(patterns[i], patterns[0], length) != 0 ||
            (patterns[i][length] != '/' && patterns[i][length] != '\0'))
            return false;
    }
    return true;
}

uint32_t path_pattern_route(const char *const *patterns, size_t count)
{
    uint32_t route = ROUTE_OF_ROOT;
    if (regex_is_meant(slice_of(patterns[0])))
        return route;
    struct slice rest = slice_skip(slice_of(patterns[0]), 1);
    struct slice segment;
    size_t length = 0;
    for (size_t depth = 0; depth < PATH_ROUTE_DEPTH && slice_next(&rest, '/', &segment); depth++) {
        length += 1 + segment.len;
        if (!is_plain_segment(segment) || !all_start_with_segments(patterns, count, length))
            break;
        route = extend_route(route, segment);
    }
    return route;
}

size_t path_routes(const struct path *path, uint32_t routes[PATH_ROUTE_DEPTH + 1])
{
    struct slice rest = {path->bytes, path->length};
    size_t count = 1;
    routes[0] = ROUTE_OF_ROOT;
    for (; rest.len && count <= PATH_ROUTE_DEPTH; count++)
        routes[count] = extend_route(routes[count - 1], take_decoded(&rest));
    return count;
}
