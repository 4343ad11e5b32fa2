#include "audit/scanner.h"

#include <endian.h>

#include "common/text.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static struct slice rest_of(const struct scanner *scanner)
{
    return (struct slice){scanner->at, (size_t)(scanner->end - scanner->at)};
}

bool scanner_take_word(struct scanner *scanner, struct slice word)
{
    bool found = scanner_peek(scanner) == word.ptr[0] && slice_starts_with(rest_of(scanner), word);
    scanner->at += found ? word.len : 0;
    return found;
}

/* Passes ASCII that stands for itself in a string. Most of a record is that, so it goes eight bytes
 * at a time: a subtraction sets the top bit of the first byte that is smaller than its operand. */
static inline const char *pass_plain(const char *at, const char *end)
{
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t special = word | (word - EACH_BYTE(' ')) |
                           ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
                           ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1));
        if (special & EACH_BYTE(0x80))
            return at + __builtin_ctzll(special & EACH_BYTE(0x80)) / 8;
    }
    while (at < end && (uint8_t)*at >= ' ' && (uint8_t)*at < 0x80 && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* \uXXXX */
static bool take_code_unit(struct scanner *scanner, uint32_t *unit)
{
    struct slice escape = slice_head(rest_of(scanner), 6);
    if (escape.len < 6 || !slice_starts_with(escape, SLICE("\\u")))
        return false;
    *unit = 0;
    for (size_t i = 2; i < escape.len; i++) {
        int digit = ascii_hex_value(escape.ptr[i]);
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    scanner->at += escape.len;
    return true;
}

static void put_utf8(struct scanner *scanner, uint32_t point)
{
    static const uint8_t marks[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *scanner->spare++ = (char)(marks[following] | point >> 6 * following);
    while (following--)
        *scanner->spare++ = (char)(0x80 | (point >> 6 * following & 0x3f));
}

static bool copy_escape(struct scanner *scanner)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter =
        rest_of(scanner).len > 1 ? memchr(letters, scanner->at[1], sizeof letters - 1) : NULL;
    if (letter) {
        *scanner->spare++ = meanings[letter - letters];
        scanner->at += 2;
        return true;
    }
    uint32_t point, low;
    if (!take_code_unit(scanner, &point))
        return false;
    if (point >= 0xd800 && point <= 0xdfff) {
        if (point >= 0xdc00 || !take_code_unit(scanner, &low) || low < 0xdc00 || low > 0xdfff)
            return false;
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    }
    put_utf8(scanner, point);
    return true;
}

static bool copy_characters(struct scanner *scanner)
{
    size_t length = (size_t)(pass_plain(scanner->at, scanner->end) - scanner->at);
    if (length == 0 && (uint8_t)*scanner->at >= 0x80)
        length = text_utf8_length(rest_of(scanner));
    scanner->spare = mempcpy(scanner->spare, scanner->at, length);
    scanner->at += length;
    return length > 0;
}

__attribute__((noinline)) static bool copy_string(struct scanner *scanner, struct slice *string)
{
    const char *start = scanner->spare;
    while (scanner->at < scanner->end && *scanner->at != '"') {
        if (!(*scanner->at == '\\' ? copy_escape(scanner) : copy_characters(scanner)))
            return false;
    }
    *string = (struct slice){start, (size_t)(scanner->spare - start)};
    return scanner_take(scanner, '"');
}

bool scanner_string(struct scanner *scanner, struct slice *string)
{
    if (!scanner_take(scanner, '"'))
        return false;
    const char *stop = pass_plain(scanner->at, scanner->end);
    if (stop == scanner->end || *stop != '"')
        return copy_string(scanner, string);
    *string = (struct slice){scanner->at, (size_t)(stop - scanner->at)};
    scanner->at = stop + 1;
    return true;
}

static bool take_one_of(struct scanner *scanner, struct slice bytes)
{
    bool found = scanner->at < scanner->end && slice_has(bytes, *scanner->at);
    scanner->at += found;
    return found;
}

static bool take_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (scanner->at < scanner->end && ascii_is_digit(*scanner->at))
        scanner->at++;
    return scanner->at > start;
}

bool scanner_number(struct scanner *scanner, struct slice *number)
{
    bool negative = scanner_take(scanner, '-');
    const char *start = scanner->at - negative;
    if (!take_one_of(scanner, SLICE("0")) && !take_digits(scanner))
        return false;
    if (take_one_of(scanner, SLICE(".")) && !take_digits(scanner))
        return false;
    if (take_one_of(scanner, SLICE("eE"))) {
        take_one_of(scanner, SLICE("+-"));
        if (!take_digits(scanner))
            return false;
    }
    *number = (struct slice){start, (size_t)(scanner->at - start)};
    return true;
}

static bool skip_scalar(struct scanner *scanner)
{
    struct slice ignored;
    if (scanner_peek(scanner) == '"')
        return scanner_string(scanner, &ignored);
    return scanner_take_word(scanner, SLICE("true")) ||
           scanner_take_word(scanner, SLICE("false")) ||
           scanner_take_word(scanner, SLICE("null")) || scanner_number(scanner, &ignored);
}

bool scanner_skip(struct scanner *scanner)
{
    char closers[SCANNER_DEPTH_LIMIT];
    size_t depth = 0;
    do {
        struct slice key;
        if (depth && closers[depth - 1] == '}' && !scanner_key(scanner, &key))
            return false;
        char first = scanner_peek(scanner);
        if (first == '{' || first == '[') {
            if (depth == SCANNER_DEPTH_LIMIT)
                return false;
            scanner->at++;
            closers[depth++] = first == '{' ? '}' : ']';
            if (scanner_peek(scanner) != closers[depth - 1])
                continue;
        } else if (!skip_scalar(scanner)) {
            return false;
        }
        while (depth && scanner_take(scanner, closers[depth - 1]))
            depth--;
        if (depth && !scanner_take(scanner, ','))
            return false;
    } while (depth);
    return true;
}
