/* Strict JSON (RFC 8259) in one pass and with no tree: the caller asks for what it expects next.
 * Each function skips white space first. After a false the text is no use. */
#pragma once

#include "common/slice.h"

#define SCANNER_DEPTH_LIMIT 64

struct scanner {
    const char *at, *end;
    char *spare; /* room for unescaped strings, as large as the text */
};

/* The next byte, or NUL at the end. */
static inline char scanner_peek(struct scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        char byte = *scanner->at;
        if (byte > ' ' || (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n'))
            return byte;
    }
    return '\0';
}

/* These two take nothing if something else comes next, and the scan may then go on. */
static inline bool scanner_take(struct scanner *scanner, char byte)
{
    bool found = scanner_peek(scanner) == byte;
    scanner->at += found;
    return found;
}

bool scanner_take_word(struct scanner *scanner, struct slice word);

static inline bool scanner_is_done(struct scanner *scanner)
{
    return scanner_peek(scanner) == '\0' && scanner->at == scanner->end;
}

/* The string, unescaped, in the text or in the spare room. */
MUST_CHECK bool scanner_string(struct scanner *scanner, struct slice *string);

/* The number as it is written. */
MUST_CHECK bool scanner_number(struct scanner *scanner, struct slice *number);

/* A member's name and its colon. */
static inline MUST_CHECK bool scanner_key(struct scanner *scanner, struct slice *key)
{
    return scanner_string(scanner, key) && scanner_take(scanner, ':');
}

/* Checks and passes any value that nests no deeper than the limit. */
MUST_CHECK bool scanner_skip(struct scanner *scanner);
