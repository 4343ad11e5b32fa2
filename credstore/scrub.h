/* Masking secrets in what an origin sends back. Every byte of each occurrence of a hidden text, or
 * of its base64 at any alignment, becomes SCRUB_MASK, so lengths never change. Nothing here does
 * I/O, and the time taken is linear in the input for each text. */
#pragma once

#include "common/arena.h"

#define SCRUB_MASK '*'

struct hidden_text;
struct scrubber;

/* There must be a text, and none shorter than SECRET_SCRUBBED_LENGTH or with a control byte.
 * They are borrowed. The scrubber lives in the arena and may take more of it later. NULL when
 * memory has run out. */
MUST_CHECK struct scrubber *scrubber_new(const struct hidden_text *hidden, struct arena *arena);

/* Masks one whole buffer: if anything is found, `*text` becomes a masked copy in the arena. Not for
 * use between scrub_feed and scrub_finish. False when memory has run out. */
MUST_CHECK bool scrub_whole(struct scrubber *scrubber, struct slice *text);

/* What may be passed on, in this order. Valid until the next call, and while the input is. */
struct scrub_output {
    struct slice copied;
    struct slice borrowed; /* from the input */
};

/* Before the first piece, for a stream of messages that each follow a byte of flags and four of
 * length. A piece that ends with a message is then passed on whole. */
void scrub_follow_messages(struct scrubber *scrubber);

/* Takes the next piece of a stream, and holds back what follows the last control byte, up to the
 * length of the longest base64 rounded up to a multiple of 64. Where the output is cut thus says
 * nothing of how near the input came to a text. False when memory has run out, and then the stream
 * must be given up. */
MUST_CHECK bool scrub_feed(struct scrubber *scrubber, struct slice data,
                           struct scrub_output *output);

bool scrub_is_holding(const struct scrubber *scrubber);

/* The bytes held back, less those that do begin a text. That tells the reader something about the
 * text, so it is only for a stream that has stalled. Valid until the next call. */
struct slice scrub_release(struct scrubber *scrubber);

/* The bytes that were held back, for a stream that has ended cleanly. */
struct slice scrub_finish(struct scrubber *scrubber);

/* How many occurrences have been masked. Each of several that overlap counts. */
uint64_t scrubber_count(const struct scrubber *scrubber);

/* Wipes what is held back. Due after scrub_feed, before the arena goes. Takes NULL. */
void scrubber_close(struct scrubber *scrubber);
