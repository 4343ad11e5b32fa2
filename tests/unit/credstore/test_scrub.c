#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

#include "common/base64.h"
#include "credstore/gunzip.h"
#include "credstore/inject.h"
#include "credstore/scrub.h"
#include "tests/unit/unit.h"

#define AUTO_ARENA __attribute__((cleanup(arena_release)))

enum {
    MOST_TEXTS = 3,
    MOST_FORMS = 4 * MOST_TEXTS,
};

static void feed(struct scrubber *scrubber, struct slice data, struct buf *out)
{
    struct scrub_output output;
    assert_true(scrub_feed(scrubber, data, &output));
    buf_append(out, output.copied);
    buf_append(out, output.borrowed);
}

static void check_every_split(const char *secret, const char *input, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    struct scrubber *scrubber = scrubber_new(&(struct hidden_text){slice_of(secret)}, &arena);
    struct slice whole = slice_of(input);
    assert_true(scrub_whole(scrubber, &whole));
    assert_slice_equal(whole, expected);
    for (size_t cut = 0; cut <= whole.len; cut++) {
        AUTO_BUF struct buf out = {0};
        feed(scrubber, slice_head(slice_of(input), cut), &out);
        feed(scrubber, slice_skip(slice_of(input), cut), &out);
        buf_append(&out, scrub_finish(scrubber));
        assert_slice_equal(buf_slice(&out), expected);
    }
    scrubber_close(scrubber);
}

static void masks_wherever_the_input_is_split(void **state)
{
    (void)state;
    check_every_split("hunter22", "a hunter22, a hunter2", "a ********, a hunter2");
    check_every_split("abababab", "aababababab!", "a**********!");
    /* "hunter22" alone, after "a" and after "a:" */
    check_every_split("hunter22", "aHVudGVyMjI=", "**********I=");
    check_every_split("hunter22", "YWh1bnRlcjIy", "YW**********");
    check_every_split("hunter22", "YTpodW50ZXIyMg==", "YTp**********g==");
}

static void passes_clean_input_on_without_a_copy(void **state)
{
    (void)state;
    AUTO_ARENA struct arena arena = {0};
    struct scrubber *scrubber = scrubber_new(&(struct hidden_text){SLICE("hunter22")}, &arena);
    const struct slice event = SLICE("data: a hunter\n\n");
    struct scrub_output output;
    assert_true(scrub_feed(scrubber, event, &output));
    assert_ptr_equal(output.borrowed.ptr, event.ptr);
    assert_int_equal(output.borrowed.len, event.len);
    static char bulk[4096];
    memset(bulk, 'x', sizeof bulk);
    for (size_t held = 0; held <= 64; held += 64) {
        assert_true(scrub_feed(scrubber, (struct slice){bulk, sizeof bulk}, &output));
        assert_int_equal(output.copied.len, held);
        assert_ptr_equal(output.borrowed.ptr, bulk);
        assert_int_equal(output.borrowed.len, sizeof bulk - 64);
    }
    scrubber_close(scrubber);
}

static void write_cuts(const char *secret, struct slice guess, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct scrubber *scrubber = scrubber_new(&(struct hidden_text){slice_of(secret)}, &arena);
    for (int padding = 0; padding < 150; padding++) {
        AUTO_BUF struct buf piece = {0};
        struct scrub_output output;
        buf_printf(&piece, "%s%*s", padding % 3 ? "." : "\n", padding, "");
        buf_append(&piece, guess);
        assert_true(scrub_feed(scrubber, buf_slice(&piece), &output));
        buf_printf(out, "%zu+%zu ", output.copied.len, output.borrowed.len);
    }
    scrubber_close(scrubber);
}

static void cuts_alike_whatever_the_secret(void **state)
{
    (void)state;
    for (size_t length = 1; length < 8; length++) {
        AUTO_BUF struct buf near = {0};
        AUTO_BUF struct buf far = {0};
        write_cuts("hunter22", (struct slice){"hunter22", length}, &near);
        write_cuts("hunter22", (struct slice){"aHVudGVy", length}, &near);
        write_cuts("Zebra-99", (struct slice){"hunter22", length}, &far);
        write_cuts("Zebra-99", (struct slice){"aHVudGVy", length}, &far);
        assert_true(slice_equal(buf_slice(&near), buf_slice(&far)));
    }
}

static void passes_everything_at_the_end_of_a_message(void **state)
{
    (void)state;
    const struct slice messages = SLICE("\0\0\0\0\0\1\0\0\0\2hu\x80\0\0\0\4hunt");
    for (size_t cut = 0; cut <= messages.len; cut++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf out = {0};
        struct scrubber *scrubber = scrubber_new(&(struct hidden_text){SLICE("hunter22")}, &arena);
        scrub_follow_messages(scrubber);
        feed(scrubber, slice_head(messages, cut), &out);
        feed(scrubber, slice_skip(messages, cut), &out);
        assert_true(slice_equal(buf_slice(&out), messages));
        feed(scrubber, SLICE("er22\nhu"), &out);
        assert_slice_equal(slice_skip(buf_slice(&out), messages.len), "****\n");
        scrubber_close(scrubber);
    }
}

/* The worst input for a search that steps back. */
static void follows_a_long_run_of_the_longest_secrets_prefix(void **state)
{
    (void)state;
    static char secret[16 * KIB];
    memset(secret, 'a', sizeof secret - 1);
    secret[sizeof secret - 1] = 'b';
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf out = {0};
    struct scrubber *scrubber =
        scrubber_new(&(struct hidden_text){{secret, sizeof secret}}, &arena);
    for (size_t fed = 0; fed < 2 * MIB; fed += 64)
        feed(scrubber, (struct slice){secret, 64}, &out);
    feed(scrubber, SLICE("b"), &out);
    buf_append(&out, scrub_finish(scrubber));
    assert_int_equal(buf_len(&out), 2 * MIB + 1);
    assert_int_equal(slice_find(buf_slice(&out), SLICE("*")), buf_len(&out) - sizeof secret);
    assert_int_equal(scrubber_count(scrubber), 1);
    scrubber_close(scrubber);
}

/* The naive model: every form is written out, and tried at every offset. */
struct model {
    unsigned seed;
    struct arena arena;
    struct hidden_text texts[MOST_TEXTS];
    struct slice forms[MOST_FORMS];
    size_t form_count;
};

static size_t below(struct model *model, size_t bound)
{
    return (size_t)rand_r(&model->seed) % bound;
}

static void add_form(struct model *model, struct slice form)
{
    assert_true(arena_keep(&model->arena, &form));
    model->forms[model->form_count++] = form;
}

static void add_encoded(struct model *model, struct slice text, size_t before)
{
    AUTO_BUF struct buf plain = {0};
    AUTO_BUF struct buf encoded = {0};
    buf_append(&plain, slice_head(SLICE("??"), before));
    buf_append(&plain, text);
    base64_encode(&encoded, buf_slice(&plain));
    struct slice settled = slice_head(buf_slice(&encoded), buf_len(&plain) * 4 / 3);
    add_form(model, slice_skip(settled, before ? before + 1 : 0));
}

/* Few letters make for overlaps, and texts that hold one another. */
static void invent_texts(struct model *model)
{
    const size_t count = 1 + below(model, MOST_TEXTS);
    const size_t letters = below(model, 2) ? 1 + below(model, 3) : 128;
    const size_t spread = below(model, 2) ? 8 : 120;
    for (size_t i = 0; i < count; i++) {
        AUTO_BUF struct buf text = {0};
        for (size_t left = 8 + below(model, spread); left; left--)
            buf_append_byte(&text, (char)(0x80 + below(model, letters)));
        add_form(model, buf_slice(&text));
        model->texts[i].text = model->forms[model->form_count - 1];
        model->texts[i].next = i + 1 < count ? &model->texts[i + 1] : NULL;
        for (size_t before = 0; before < 3; before++)
            add_encoded(model, buf_slice(&text), before);
    }
}

static void invent_input(struct model *model, size_t length, struct buf *input)
{
    while (buf_len(input) < length) {
        struct slice form = model->forms[below(model, model->form_count)];
        buf_append(input, below(model, 2) ? form : slice_head(form, below(model, form.len)));
        for (size_t left = below(model, 2) * below(model, 150); left; left--)
            buf_append_byte(input, (char)below(model, 256));
    }
}

static uint64_t model_mask(const struct model *model, struct slice input, char *masked)
{
    uint64_t count = 0;
    for (size_t i = 0; i < model->form_count; i++) {
        const struct slice form = model->forms[i];
        for (size_t at = 0; at < input.len; at++) {
            if (input.ptr[at] == form.ptr[0] && slice_starts_with(slice_skip(input, at), form)) {
                memset(masked + at, SCRUB_MASK, form.len);
                count++;
            }
        }
    }
    return count;
}

static size_t model_held(const struct model *model, struct slice fed)
{
    size_t held = 0;
    for (size_t i = 0; i < model->form_count; i++) {
        for (size_t length = held + 1; length < model->forms[i].len; length++)
            held = slice_ends_with(fed, slice_head(model->forms[i], length)) ? length : held;
    }
    return held;
}

static size_t model_run(const struct model *model, struct slice unsent)
{
    size_t most = 0;
    size_t run = 0;
    for (size_t i = 0; i < model->form_count; i++) {
        while (most < model->forms[i].len)
            most += 64;
    }
    for (size_t i = 0; i < unsent.len; i++)
        run = (uint8_t)unsent.ptr[i] < ' ' || unsent.ptr[i] == 0x7f ? 0 : run + 1;
    return min_size(run, most);
}

static void check_seed(unsigned seed)
{
    struct model model = {seed};
    AUTO_BUF struct buf input = {0};
    AUTO_BUF struct buf expected = {0};
    AUTO_BUF struct buf out = {0};
    const bool is_long = seed % 50 == 0;
    invent_texts(&model);
    invent_input(&model, is_long ? 80 * KIB : 400, &input);
    const struct slice all = buf_slice(&input);
    buf_append(&expected, all);
    const uint64_t count = model_mask(&model, all, expected.data);

    struct scrubber *scrubber = scrubber_new(model.texts, &model.arena);
    struct slice whole = all;
    bool agrees = scrub_whole(scrubber, &whole) && slice_equal(whole, buf_slice(&expected));
    const size_t longest_piece = is_long ? 3000 : 1 + below(&model, 200);
    for (size_t at = 0; at < all.len;) {
        struct slice piece = slice_head(slice_skip(all, at), 1 + below(&model, longest_piece));
        const size_t sent = buf_len(&out);
        feed(scrubber, piece, &out);
        at += piece.len;
        agrees &= at - buf_len(&out) == model_run(&model, slice_skip(slice_head(all, at), sent));
        if (below(&model, 4))
            continue;
        buf_append(&out, scrub_release(scrubber));
        agrees &= at - buf_len(&out) == model_held(&model, slice_head(all, at));
    }
    buf_append(&out, scrub_finish(scrubber));
    agrees &= slice_equal(buf_slice(&out), buf_slice(&expected));
    if (!agrees || scrubber_count(scrubber) != 2 * count)
        fail_msg("the scrubber and the model disagree for seed %u", seed);
    scrubber_close(scrubber);
    arena_release(&model.arena);
}

static void agrees_with_a_naive_model(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 600; seed++)
        check_seed(seed);
}

static void append_member(struct buf *out, struct slice plain)
{
    z_stream zlib = {.next_in = (const Bytef *)plain.ptr, .avail_in = (uInt)plain.len};
    assert_int_equal(deflateInit2(&zlib, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    zlib.avail_out = (uInt)deflateBound(&zlib, plain.len);
    zlib.next_out = (Bytef *)buf_reserve(out, zlib.avail_out);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    buf_commit(out, zlib.total_out);
    deflateEnd(&zlib);
}

static enum gunzip_status drain(struct gunzip *gunzip, struct slice input, struct buf *out)
{
    enum gunzip_status status = GUNZIP_MORE;
    for (struct slice output; status == GUNZIP_MORE; buf_append(out, output)) {
        status = gunzip_step(gunzip, &input, &output);
        assert_true(output.len <= 16 * KIB);
    }
    return status;
}

static void decodes_members_wherever_they_are_split(void **state)
{
    (void)state;
    static const char zeros[64 * KIB];
    AUTO_BUF struct buf coded = {0};
    append_member(&coded, (struct slice){zeros, sizeof zeros});
    const size_t first = buf_len(&coded);
    append_member(&coded, SLICE("the end"));
    for (size_t cut = 1; cut < buf_len(&coded); cut++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf out = {0};
        struct gunzip *gunzip = gunzip_new(&arena);
        assert_int_equal(drain(gunzip, slice_head(buf_slice(&coded), cut), &out), GUNZIP_DRAINED);
        assert_int_equal(gunzip_is_whole(gunzip), cut == first);
        assert_int_equal(drain(gunzip, slice_skip(buf_slice(&coded), cut), &out), GUNZIP_DRAINED);
        assert_true(gunzip_is_whole(gunzip));
        assert_slice_equal(slice_skip(buf_slice(&out), sizeof zeros), "the end");
        assert_int_equal(drain(gunzip, SLICE("not gzip"), &out), GUNZIP_CORRUPT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_wherever_the_input_is_split),
        cmocka_unit_test(passes_clean_input_on_without_a_copy),
        cmocka_unit_test(cuts_alike_whatever_the_secret),
        cmocka_unit_test(passes_everything_at_the_end_of_a_message),
        cmocka_unit_test(follows_a_long_run_of_the_longest_secrets_prefix),
        cmocka_unit_test(agrees_with_a_naive_model),
        cmocka_unit_test(decodes_members_wherever_they_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
