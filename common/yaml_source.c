#include "common/yaml_source.h"

#include <iconv.h>
#include <stdio.h>

#include "common/json.h"
#include "common/text.h"

enum {
    MOST_TAG_DIRECTIVES = 64,
};

/* YAML 1.2 §5.2: the first bytes tell the encoding. A '?' stands for any byte. */
static const struct encoding {
    struct slice start;
    const char *name;
} encodings[] = {
    {SLICE_INIT("\0\0\xfe\xff"), "UTF-32BE"}, {SLICE_INIT("\0\0\0?"), "UTF-32BE"},
    {SLICE_INIT("\xff\xfe\0\0"), "UTF-32LE"}, {SLICE_INIT("?\0\0\0"), "UTF-32LE"},
    {SLICE_INIT("\xfe\xff"), "UTF-16BE"},     {SLICE_INIT("\0?\0?"), "UTF-16BE"},
    {SLICE_INIT("\xff\xfe"), "UTF-16LE"},     {SLICE_INIT("?\0?\0"), "UTF-16LE"},
};

#define QUOTE_IT "put a value in quotes if it starts with one of * & ! % @ ` [ { or holds ': '"

/* The mend for what libyaml reports, by a part of its words. The first match counts. */
static const struct mend {
    const char *sign;
    const char *advice;
} mends[] = {
    {"quoted scalar: found unexpected", "close the quotes"},
    {"quoted scalar", "write a backslash as \\\\, or use single quotes"},
    {"an alias", "put a value that starts with * in quotes"},
    {"cannot start any token", QUOTE_IT},
    {"expected ':'", "write each key with a colon and a space after it"},
    {"flow", "check the brackets and commas, and " QUOTE_IT},
    {"", "check the indentation and the space after each colon, and " QUOTE_IT},
};

/* What pasting brings in, by how a line starts. */
static const struct mend pastes[] = {
    {"```", "this is a Markdown fence; remove it"},
    {"//", "// starts no comment in YAML or JSON; use #"},
    {"/*", "/* starts no comment in YAML or JSON; use #"},
};

static const char *encoding_of(struct slice text)
{
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        struct slice start = encodings[i].start;
        bool same = text.len >= start.len;
        for (size_t j = 0; same && j < start.len; j++)
            same = start.ptr[j] == '?' || start.ptr[j] == text.ptr[j];
        if (same)
            return encodings[i].name;
    }
    return NULL;
}

static size_t line_after(struct slice text)
{
    size_t line = 1;
    for (size_t i = 0; i < text.len; i++) {
        bool lf_follows = i + 1 < text.len && text.ptr[i + 1] == '\n';
        line += text.ptr[i] == '\n' || (text.ptr[i] == '\r' && !lf_follows);
    }
    return line;
}

static bool convert(struct yaml_source *source, const char *encoding, struct error *err)
{
    size_t unread = source->text.len;
    size_t size = unread / 2 * 3;
    size_t room = size;
    char *from = (char *)source->text.ptr;
    char *to = buf_reserve(&source->converted, size);
    iconv_t converter = to ? iconv_open("UTF-8", encoding) : NULL;
    if (!to || (intptr_t)converter == -1)
        return FAIL_INVALID(err, "cannot convert %s from %s; save it as UTF-8", source->name,
                            encoding);
    (void)iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    buf_commit(&source->converted, size - room);
    source->text = buf_slice(&source->converted);
    return unread == 0 || FAIL_INVALID(err, "%s:%zu: this is not valid %s; save the file as UTF-8",
                                       source->name, line_after(source->text), encoding);
}

/* The value of the \uXXXX at the start of `text`, or 0. */
static unsigned escaped_unit(struct slice text)
{
    unsigned unit = 0;
    if (text.len < strlen("\\uXXXX") || !slice_starts_with(text, SLICE("\\u")))
        return 0;
    for (size_t i = 2; i < strlen("\\uXXXX"); i++)
        unit = unit << 4 | (unsigned)ascii_hex_value(text.ptr[i]);
    return unit;
}

/* JSON escapes a character past U+FFFF as two surrogates, which libyaml refuses. YAML's own escape
 * replaces them, but only in true JSON, where every backslash starts an escape. */
static bool join_surrogates(struct yaml_source *source, struct error *err)
{
    struct slice rest = source->text;
    if (slice_find(rest, SLICE("\\ud")) == SIZE_MAX && slice_find(rest, SLICE("\\uD")) == SIZE_MAX)
        return true;
    struct error not_json;
    json_t *parsed = json_parse(rest, &not_json);
    if (!parsed)
        return true;
    json_decref(parsed);
    struct buf joined = {0};
    while (rest.len) {
        size_t length = rest.ptr[0] == '\\' ? 2 : 1;
        unsigned high = escaped_unit(rest);
        if (high >= 0xd800 && high < 0xdc00) {
            unsigned low = escaped_unit(slice_skip(rest, strlen("\\uXXXX")));
            buf_printf(&joined, "\\U%08x", 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
            length = strlen("\\uXXXX\\uXXXX");
        } else {
            buf_append(&joined, slice_head(rest, length));
        }
        rest = slice_skip(rest, length);
    }
    buf_free(&source->converted);
    source->converted = joined;
    source->text = buf_slice(&joined);
    return !joined.failed || FAIL(err, ERROR_INTERNAL, "no memory to read %s", source->name);
}

/* libyaml compares each %TAG directive with all before it, ahead of giving any event. */
static bool check_directives(const struct yaml_source *source, struct error *err)
{
    size_t count = 0;
    size_t found;
    struct slice rest = slice_trim(source->text); /* or each turn would trim the end again */
    while ((found = slice_find(rest, SLICE("%TAG"))) != SIZE_MAX) {
        rest = slice_skip(rest, found + strlen("%TAG"));
        count += slice_starts_with(slice_trim(rest), SLICE("!"));
        if (count > MOST_TAG_DIRECTIVES)
            return FAIL_INVALID(
                err, "%s:%zu: more than %d %%TAG directives; remove them", source->name,
                line_after(slice_head(source->text, (size_t)(rest.ptr - source->text.ptr))),
                MOST_TAG_DIRECTIVES);
    }
    return true;
}

/* For the lines up to `last`, when they have not parsed or cannot be what was meant. */
static bool check_pastes(const struct yaml_source *source, size_t last, struct error *err)
{
    struct slice rest = source->text;
    struct slice line;
    for (size_t number = 1; number <= last && slice_next(&rest, '\n', &line); number++) {
        for (size_t i = 0; i < COUNT_OF(pastes); i++) {
            if (slice_starts_with(slice_trim(line), slice_of(pastes[i].sign)))
                return FAIL_INVALID(err, "%s:%zu: %s", source->name, number, pastes[i].advice);
        }
    }
    return true;
}

static bool has_no_break_space(struct slice text, size_t number)
{
    struct slice line = {0};
    while (number && slice_next(&text, '\n', &line))
        number--;
    return slice_find(line, NO_BREAK_SPACE) != SIZE_MAX;
}

bool yaml_source_open(struct yaml_source *source, struct slice text, const char *name,
                      struct error *err)
{
    source->name = name;
    source->text = text.len ? text : SLICE("");
    const char *encoding = encoding_of(text);
    if (encoding && !convert(source, encoding, err))
        return false;
    while (slice_starts_with(source->text, TEXT_BYTE_ORDER_MARK))
        source->text = slice_skip(source->text, TEXT_BYTE_ORDER_MARK.len);
    if (!check_pastes(source, 1, err) || !check_directives(source, err) ||
        !join_surrogates(source, err))
        return false;
    if (!yaml_parser_initialize(&source->parser))
        return FAIL(err, ERROR_INTERNAL, "no memory to read %s", name);
    yaml_parser_set_encoding(&source->parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&source->parser, (const uint8_t *)source->text.ptr,
                                 source->text.len);
    return true;
}

void yaml_source_close(struct yaml_source *source)
{
    yaml_event_delete(&source->event);
    yaml_parser_delete(&source->parser);
    buf_free(&source->converted);
}

static bool fail_bytes(const struct yaml_source *source, struct error *err)
{
    const yaml_parser_t *parser = &source->parser;
    size_t line = line_after(slice_head(source->text, parser->problem_offset));
    if (!strstr(parser->problem, "control"))
        return FAIL_INVALID(err, "%s:%zu: this is not valid UTF-8; save the file as UTF-8",
                            source->name, line);
    return FAIL_INVALID(err, "%s:%zu: %s (U+%04X) is not allowed; remove it", source->name, line,
                        parser->problem_value ? "a control character" : "NUL",
                        (unsigned)parser->problem_value);
}

static bool is_tab_at(struct slice text, size_t character)
{
    for (; character && text.len; character--)
        text = slice_skip(text, max_size(1, text_utf8_length(text)));
    return slice_starts_with(text, SLICE("\t"));
}

static bool fail_syntax(const struct yaml_source *source, struct error *err)
{
    const yaml_parser_t *parser = &source->parser;
    size_t line = parser->problem_mark.line + 1;
    if (is_tab_at(source->text, parser->problem_mark.index))
        return FAIL_INVALID(err, "%s:%zu: YAML does not allow a tab here; indent with spaces",
                            source->name, line);
    if (!check_pastes(source, line, err))
        return false;
    char report[256];
    (void)snprintf(report, sizeof report, "%s%s%s", parser->context ? parser->context : "",
                   parser->context ? ": " : "", parser->problem);
    const struct mend *mend = mends;
    while (!strstr(report, mend->sign))
        mend++;
    /* An unclosed quote or a key with no colon is noticed only on some later line. */
    if (parser->context && parser->error == YAML_SCANNER_ERROR && !strstr(report, "escape"))
        line = parser->context_mark.line + 1;
    if (has_no_break_space(source->text, line))
        return FAIL_INVALID(err, "%s:%zu: " NO_BREAK_SPACE_ADVICE, source->name, line);
    /* After a colon it makes the line one scalar, which runs on into the next. */
    if (strstr(report, "mapping values") && has_no_break_space(source->text, line - 1))
        return FAIL_INVALID(err, "%s:%zu: " NO_BREAK_SPACE_ADVICE, source->name, line - 1);
    return FAIL_INVALID(err, "%s:%zu: invalid YAML (%s); %s", source->name, line, report,
                        mend->advice);
}

bool yaml_source_next(struct yaml_source *source, struct error *err)
{
    yaml_event_delete(&source->event);
    if (yaml_parser_parse(&source->parser, &source->event))
        return true;
    if (source->parser.error == YAML_MEMORY_ERROR)
        return FAIL(err, ERROR_INTERNAL, "no memory to read %s", source->name);
    return source->parser.error == YAML_READER_ERROR ? fail_bytes(source, err)
                                                     : fail_syntax(source, err);
}

size_t yaml_source_line(const struct yaml_source *source)
{
    return source->event.start_mark.line + 1;
}

void yaml_source_blame(const struct yaml_source *source, struct error *err)
{
    error_prefix(err, "%s:%zu", source->name, yaml_source_line(source));
}
