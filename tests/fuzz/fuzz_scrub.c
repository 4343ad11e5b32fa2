/* Passes a body through credstore/gunzip.c and credstore/scrub.c. However it is cut, just those
 * bytes are masked in which a plain search finds a secret or its base64.
 *
 * Input: a byte of choices, a byte for the cuts, a secret on each line up to an empty one, and the
 * body. Since chance would not write base64, the body has escapes: see expand. */
#define ZLIB_CONST
#include <zlib.h>

#include "common/base64.h"
#include "credstore/gunzip.h"
#include "credstore/inject.h"
#include "credstore/scrub.h"
#include "credstore/secret.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"

enum {
    STALLS = 1,
    IN_MESSAGES = 2,
    COMPRESS = 4,
    IS_GZIP = 8, /* the body is taken as it stands, and may be corrupt */
    LONG = 0xf0, /* all of these, so that few runs are slow */

    ESCAPE_FORM = 0xfd,
    ESCAPE_PART = 0xfe,
    ESCAPE_FILL = 0xff,

    MOST_SECRETS = 3,
    FORMS_PER_SECRET = 4,
    SHORT_BODY = 1024,
    LONGEST_BODY = 48 * 1024, /* enough for the scrubber to change sieves */
};

struct secrets {
    struct hidden_text texts[MOST_SECRETS];
    struct buf forms[MOST_SECRETS * FORMS_PER_SECRET];
    size_t count, form_count;
};

/* The characters that depend on the secret alone, when `before` bytes go before it. */
static void append_base64(struct buf *form, struct slice secret, size_t before)
{
    AUTO_BUF struct buf shifted = {0};
    buf_append(&shifted, slice_head(SLICE("xx"), before));
    buf_append(&shifted, secret);
    base64_encode(form, buf_slice(&shifted));
    buf_truncate(form, 8 * buf_len(&shifted) / 6);
    buf_consume(form, (8 * before + 5) / 6);
}

static void take_secrets(struct secrets *secrets, struct slice *input)
{
    struct slice line;
    while (secrets->count < MOST_SECRETS && slice_cut(*input, '\n', &line, input) &&
           line.len >= SECRET_SCRUBBED_LENGTH && field_is_value(line) && !slice_has(line, '\t')) {
        struct hidden_text *text = &secrets->texts[secrets->count++];
        text->text = line;
        if (text != secrets->texts)
            text[-1].next = text;
        buf_append(&secrets->forms[secrets->form_count++], line);
        for (size_t before = 0; before < FORMS_PER_SECRET - 1; before++)
            append_base64(&secrets->forms[secrets->form_count++], line, before);
    }
}

/* FORM n is the nth form, PART n m its first m bytes, and FILL n is n * 256 dots. */
static void expand(struct buf *body, struct slice input, const struct secrets *secrets, size_t most)
{
    while (input.len && buf_len(body) < most) {
        const uint8_t byte = take_choice(&input);
        if (byte == ESCAPE_FILL) {
            size_t count = min_size((size_t)take_choice(&input) * 256, most);
            memset(xcheck(buf_reserve(body, count + 1)), '.', count);
            buf_commit(body, count);
        } else if (byte == ESCAPE_FORM || byte == ESCAPE_PART) {
            struct slice form =
                buf_slice(&secrets->forms[take_choice(&input) % secrets->form_count]);
            buf_append(body, byte == ESCAPE_FORM ? form : slice_head(form, take_choice(&input)));
        } else {
            buf_append_byte(body, (char)byte);
        }
    }
}

static void append_member(struct buf *out, struct slice plain)
{
    z_stream zlib = {.next_in = (const Bytef *)plain.ptr, .avail_in = (uInt)plain.len};
    /* A small window, for speed. The 16 asks for gzip. */
    INVARIANT(deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    zlib.avail_out = (uInt)deflateBound(&zlib, plain.len);
    zlib.next_out = xcheck(buf_reserve(out, zlib.avail_out));
    INVARIANT(deflate(&zlib, Z_FINISH) == Z_STREAM_END);
    buf_commit(out, zlib.total_out);
    deflateEnd(&zlib);
}

/* False if it is corrupt, unfinished or too long to be worth the time. */
static bool decode(struct buf *plain, struct slice input, struct cutter cutter)
{
    struct arena arena = {0};
    struct gunzip *gunzip = xcheck(gunzip_new(&arena));
    bool ok = true;
    while (ok && input.len) {
        struct slice piece = slice_head(input, cutter_next(&cutter, input.len));
        input = slice_skip(input, piece.len);
        enum gunzip_status status;
        do {
            struct slice output;
            status = gunzip_step(gunzip, &piece, &output);
            INVARIANT(output.len <= 16 * KIB);
            buf_append(plain, output);
            ok = status != GUNZIP_CORRUPT && buf_len(plain) <= 3 * (size_t)LONGEST_BODY;
        } while (ok && status == GUNZIP_MORE);
        INVARIANT(!ok || (status == GUNZIP_DRAINED && piece.len == 0));
    }
    ok = ok && gunzip_is_whole(gunzip);
    arena_release(&arena);
    return ok;
}

/* As two members, which must read as one body. */
static void check_round_trip(struct slice body, struct cutter cutter)
{
    AUTO_BUF struct buf packed = {0};
    AUTO_BUF struct buf plain = {0};
    append_member(&packed, slice_head(body, body.len / 3));
    append_member(&packed, slice_skip(body, body.len / 3));
    INVARIANT(decode(&plain, buf_slice(&packed), cutter) && slice_equal(buf_slice(&plain), body));
}

static bool read_gzip(struct buf *body, struct slice input, struct cutter cutter)
{
    AUTO_BUF struct buf cut = {0};
    const bool ok = decode(body, input, (struct cutter){0});
    INVARIANT(decode(&cut, input, cutter) == ok);
    INVARIANT(!ok || slice_equal(buf_slice(body), buf_slice(&cut)));
    return ok;
}

/* Masks each occurrence in `expected`, sees that its last byte is masked in `got`, and counts. */
static uint64_t search_plainly(const struct secrets *secrets, struct slice body, char *expected,
                               struct slice got)
{
    uint64_t count = 0;
    for (size_t i = 0; i < secrets->form_count; i++) {
        const struct slice form = buf_slice(&secrets->forms[i]);
        for (size_t at = 0, found; (found = slice_find(slice_skip(body, at), form)) != SIZE_MAX;) {
            at += found;
            memset(expected + at, SCRUB_MASK, form.len);
            INVARIANT(got.ptr[at + form.len - 1] == SCRUB_MASK);
            count++, at++;
        }
    }
    return count;
}

static uint64_t scrub_stream(struct buf *out, struct scrubber *scrubber, struct slice body,
                             uint8_t choice, struct cutter cutter)
{
    if (choice & IN_MESSAGES)
        scrub_follow_messages(scrubber);
    while (body.len) {
        const size_t length = cutter_next(&cutter, body.len);
        AUTO_FREE char *piece = exact_copy(slice_head(body, length));
        struct scrub_output output;
        body = slice_skip(body, length);
        INVARIANT(scrub_feed(scrubber, (struct slice){piece, length}, &output));
        buf_append(out, output.copied);
        buf_append(out, output.borrowed);
        if (choice & STALLS && length % 2 && scrub_is_holding(scrubber))
            buf_append(out, scrub_release(scrubber));
    }
    buf_append(out, scrub_finish(scrubber));
    scrubber_close(scrubber);
    return scrubber_count(scrubber);
}

static void check_scrubbing(const struct secrets *secrets, struct slice body, uint8_t choice,
                            struct cutter cutter)
{
    struct arena arena = {0};
    AUTO_BUF struct buf out = {0};
    AUTO_FREE char *masked = exact_copy(body);
    const struct slice expected = {masked, body.len};
    cutter.longest =
        max_size(cutter.longest, body.len / 256); /* or long bodies take all the time */
    uint64_t count =
        scrub_stream(&out, xcheck(scrubber_new(secrets->texts, &arena)), body, choice, cutter);
    const struct slice got = buf_slice(&out);
    INVARIANT(got.len == body.len && count == search_plainly(secrets, body, masked, got));
    /* A whole message is not held back, so what spans two keeps its start. */
    if (!slice_equal(got, expected)) {
        INVARIANT(choice & IN_MESSAGES);
        for (size_t i = 0; i < got.len; i++)
            INVARIANT(got.ptr[i] == masked[i] || got.ptr[i] == body.ptr[i]);
    }
    INVARIANT(scrub_whole(xcheck(scrubber_new(secrets->texts, &arena)), &body));
    INVARIANT(slice_equal(body, expected));
    arena_release(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    const uint8_t choice = take_choice(&input);
    const struct cutter cutter = cutter_of(take_choice(&input));
    struct secrets secrets = {0};
    AUTO_BUF struct buf body = {0};
    take_secrets(&secrets, &input);
    if (!secrets.count)
        return 0;
    if (!(choice & IS_GZIP))
        expand(&body, input, &secrets, (choice & LONG) == LONG ? LONGEST_BODY : SHORT_BODY);
    if (!(choice & IS_GZIP) || read_gzip(&body, input, cutter)) {
        if (choice & COMPRESS)
            check_round_trip(buf_slice(&body), cutter);
        check_scrubbing(&secrets, buf_slice(&body), choice, cutter);
    }
    for (size_t i = 0; i < secrets.form_count; i++)
        buf_free(&secrets.forms[i]);
    return 0;
}
