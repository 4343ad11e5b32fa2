/* What a parser made of some HTTP messages, in a form that can be compared with another's. */
#pragma once

#include "common/buf.h"

/* Zero it. How the body and the cookies were cut up leaves no trace in `text`. */
struct transcript {
    struct buf text;
    struct buf cookies, body;
};

void transcript_free(struct transcript *transcript);

#define AUTO_TRANSCRIPT __attribute__((cleanup(transcript_free)))

void transcript_note(struct transcript *transcript, const char *label, struct slice value);
void transcript_note_number(struct transcript *transcript, const char *label, uint64_t number);

/* Content-Length is left out: it shows in where the body ends. */
void transcript_field(struct transcript *transcript, struct slice name, struct slice value);
void transcript_end_head(struct transcript *transcript, bool upgrades);
void transcript_end_message(struct transcript *transcript);

/* Prints both and ends the process if they differ. */
void transcript_require_equal(struct slice expected, struct slice got);

enum transcript_kind {
    TRANSCRIPT_REQUESTS,
    TRANSCRIPT_RESPONSES,
    TRANSCRIPT_RESPONSES_TO_HEAD,
};

/* How llhttp reads all of `wire`, with any error that it finds. */
void transcript_by_llhttp(struct transcript *transcript, enum transcript_kind kind,
                          struct slice wire);

/* llhttp refuses any method but those on its list. */
bool transcript_llhttp_knows(struct slice method);
