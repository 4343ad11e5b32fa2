/* Two stages. A sieve looks at four bytes in every `stride`, and knows the four bytes at each of
 * the first `stride` offsets of each form, so no occurrence can pass between its samples. Around a
 * sample that it knows, and at the end of a piece, each form is followed byte by byte (Knuth,
 * Morris and Pratt), which never steps back. */
#include "credstore/scrub.h"

#include "common/buf.h"
#include "credstore/inject.h"

enum {
    GRAM = sizeof(uint32_t),
    FORMS_PER_TEXT = 4, /* itself, and its base64 at three alignments */
    WORD_BITS = 64,
    HOLD_STEP = 64, /* so that the most held does not give a text's length away */
    MESSAGE_PREFIX = 5,
    MESSAGE_FLAGS = 0x83, /* compressed, Connect's end of stream, gRPC-Web's trailers */
};

/* A small sieve is quick to make. A stream that proves long gets one that is quick to use. */
struct sieve_size {
    unsigned hash_bits;
    size_t longest_stride;
};

static const struct sieve_size SMALL_SIEVE = {12, 12};
static const struct sieve_size LARGE_SIEVE = {16, 64};
#define LONG_STREAM (32 * KIB)

struct sieve {
    uint64_t *bits;
    unsigned shift;
    size_t stride;
};

/* One spelling of a text. Base64 is worked out as it is needed, since most responses need only its
 * first few characters. It leaves out the character at either end that a neighbour shares. */
struct form {
    const uint8_t *text;
    size_t length;
    bool encoded;
    uint8_t first_bit; /* of the text, in the first character of base64 */
    uint8_t first;
    uint32_t *borders; /* [n]: the longest proper prefix that the first n bytes end with */

    size_t matched;  /* how much of it the input so far ends with */
    size_t read;     /* how much of this piece it has seen or skipped */
    uint64_t masked; /* where in all the input its last mask ends */
};

struct messages {
    bool followed;
    unsigned prefix_read;
    uint32_t left; /* of the message, once its prefix has been read */
};

struct scrubber {
    struct arena *arena;
    struct sieve sieve;
    struct messages messages;
    size_t shortest, most_held;
    uint64_t searched; /* bytes of input before this piece */
    uint64_t fed, count;
    bool failed;

    struct buf held; /* with masks in place */
    size_t released; /* its first bytes, which the last output still points to */

    size_t form_count;
    struct form forms[];
};

/* The search of one piece or whole buffer. */
struct search {
    struct scrubber *scrubber;
    struct slice data;
    bool whole;
    size_t held; /* bytes before `data` that may still be masked */
    char *copy;  /* those and `data`, once something has been found */
};

static inline uint8_t form_byte(const struct form *form, size_t index)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!form->encoded)
        return form->text[index];
    size_t bit = form->first_bit + 6 * index;
    unsigned pair = (unsigned)form->text[bit / 8] << 8 | form->text[(bit + 5) / 8];
    return (uint8_t)digits[pair >> (10 - bit % 8) & 63];
}

/* How much is matched after one more byte. */
static inline size_t form_step(const struct form *form, size_t matched, uint8_t byte)
{
    while (matched && form_byte(form, matched) != byte)
        matched = matched > 1 ? form->borders[matched] : 0;
    return matched ? matched + 1 : byte == form->first;
}

static bool find_borders(struct form *form, struct arena *arena)
{
    form->borders = arena_alloc(arena, (form->length + 1) * sizeof *form->borders);
    if (!form->borders)
        return false;
    form->borders[0] = form->borders[1] = 0;
    for (size_t i = 1; i < form->length; i++)
        form->borders[i + 1] = (uint32_t)form_step(form, form->borders[i], form_byte(form, i));
    return true;
}

static inline uint32_t gram_at(const char *bytes)
{
    const uint8_t *at = (const uint8_t *)bytes;
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline uint32_t sieve_slot(struct sieve sieve, uint32_t gram)
{
    return gram * 0x9e3779b1U >> sieve.shift;
}

static inline uint64_t sieve_knows(struct sieve sieve, const char *bytes)
{
    uint32_t slot = sieve_slot(sieve, gram_at(bytes));
    return sieve.bits[slot / WORD_BITS] >> slot % WORD_BITS & 1;
}

static void sieve_learn(struct sieve sieve, struct form form)
{
    uint32_t gram = 0;
    for (size_t i = 0; i < sieve.stride + GRAM - 1; i++) {
        gram = gram >> 8 | (uint32_t)form_byte(&form, i) << 24;
        uint32_t slot = sieve_slot(sieve, gram);
        if (i >= GRAM - 1)
            sieve.bits[slot / WORD_BITS] |= (uint64_t)1 << slot % WORD_BITS;
    }
}

/* The first sample from `at` on that it knows, or else the first that does not fit in `data`. */
static size_t sieve_next(struct sieve sieve, struct slice data, size_t at)
{
    const size_t stride = sieve.stride;
    for (; at + 3 * stride + GRAM <= data.len; at += 4 * stride) {
        const char *bytes = data.ptr + at;
        if (sieve_knows(sieve, bytes) || sieve_knows(sieve, bytes + stride) ||
            sieve_knows(sieve, bytes + 2 * stride) || sieve_knows(sieve, bytes + 3 * stride))
            break;
    }
    while (at + GRAM <= data.len && !sieve_knows(sieve, data.ptr + at))
        at += stride;
    return at;
}

static bool make_sieve(struct scrubber *self, struct sieve_size size)
{
    const size_t bytes = ((size_t)1 << size.hash_bits) / 8;
    const struct sieve sieve = {
        .bits = arena_alloc(self->arena, bytes),
        .shift = 32 - size.hash_bits,
        .stride = min_size(self->shortest - GRAM + 1, size.longest_stride),
    };
    if (!sieve.bits)
        return false;
    memset(sieve.bits, 0, bytes);
    for (size_t i = 0; i < self->form_count; i++)
        sieve_learn(sieve, self->forms[i]);
    self->sieve = sieve;
    return true;
}

static void add_forms(struct scrubber *self, struct slice text)
{
    INVARIANT(text.len >= GRAM);
    self->shortest = min_size(self->shortest, text.len);
    for (unsigned i = 0; i < FORMS_PER_TEXT; i++) {
        struct form *form = &self->forms[self->form_count++];
        *form = (struct form){.text = (const uint8_t *)text.ptr, .length = text.len};
        if (i > 0) {
            form->encoded = true;
            form->first_bit = (uint8_t)(2 * (i - 1));
            form->length = (8 * text.len - form->first_bit) / 6;
        }
        form->first = form_byte(form, 0);
        size_t steps = (form->length + HOLD_STEP - 1) / HOLD_STEP;
        self->most_held = max_size(self->most_held, steps * HOLD_STEP);
    }
}

struct scrubber *scrubber_new(const struct hidden_text *hidden, struct arena *arena)
{
    size_t forms = 0;
    for (const struct hidden_text *each = hidden; each; each = each->next)
        forms += FORMS_PER_TEXT;
    struct scrubber *self = arena_alloc(arena, sizeof *self + forms * sizeof *self->forms);
    if (!self)
        return NULL;
    *self = (struct scrubber){.arena = arena, .shortest = SIZE_MAX, .held.secret = true};
    for (const struct hidden_text *each = hidden; each; each = each->next)
        add_forms(self, each->text);
    return make_sieve(self, SMALL_SIEVE) ? self : NULL;
}

/* Masks go on a copy, since other forms have yet to read the bytes under them. */
static bool make_copy(struct search *search)
{
    struct scrubber *self = search->scrubber;
    struct slice copy = search->data;
    if (search->whole) {
        if (!arena_keep(self->arena, &copy))
            return false;
    } else {
        buf_append(&self->held, search->data);
        if (self->held.failed)
            return false;
        copy = buf_slice(&self->held);
    }
    search->copy = (char *)copy.ptr;
    return true;
}

/* For an occurrence that ends where the form has read to. */
static bool mask(struct search *search, struct form *form)
{
    if (!search->copy && !make_copy(search))
        return false;
    size_t end = search->held + form->read;
    uint64_t position = search->scrubber->searched + form->read;
    size_t fresh = min_size(form->length, position - form->masked);
    fresh = min_size(fresh, end); /* its start may have left with the end of a message */
    memset(search->copy + end - fresh, SCRUB_MASK, fresh);
    form->masked = position;
    search->scrubber->count++;
    return true;
}

/* Follows what the form has matched already, and whatever may begin in [from, to). */
static bool follow_form(struct search *search, struct form *form, size_t from, size_t to)
{
    const struct slice data = search->data;
    while (form->read < data.len) {
        if (!form->matched) {
            from = max_size(from, form->read);
            const char *start = from < to ? memchr(data.ptr + from, form->first, to - from) : NULL;
            if (!start)
                break;
            form->read = (size_t)(start - data.ptr);
        }
        if (form->matched > 1 && !form->borders && !find_borders(form, search->scrubber->arena))
            return false;
        form->matched = form_step(form, form->matched, (uint8_t)data.ptr[form->read++]);
        if (form->matched < form->length)
            continue;
        if (!mask(search, form))
            return false;
        form->matched = form->borders[form->length];
    }
    return true;
}

static void follow(struct search *search, size_t from, size_t to)
{
    struct scrubber *self = search->scrubber;
    for (size_t i = 0; i < self->form_count && !self->failed; i++)
        self->failed = !follow_form(search, &self->forms[i], from, to);
}

/* A sample stands for the occurrences that begin in the `stride` bytes up to and with its first. */
static void run_search(struct search *search)
{
    const struct sieve sieve = search->scrubber->sieve;
    const struct slice data = search->data;
    const size_t reach = sieve.stride - 1;
    if (!search->whole)
        follow(search, 0, 0);
    size_t at = sieve_next(sieve, data, reach);
    for (; at + GRAM <= data.len; at = sieve_next(sieve, data, at + sieve.stride))
        follow(search, at - reach, at + 1);
    if (!search->whole)
        follow(search, at - reach, data.len);
    search->scrubber->searched += data.len;
}

/* Readies the forms for the next piece. */
static void end_piece(struct scrubber *self, bool is_last)
{
    for (size_t i = 0; i < self->form_count; i++) {
        self->forms[i].read = 0;
        if (is_last)
            self->forms[i].matched = 0;
    }
}

bool scrub_whole(struct scrubber *scrubber, struct slice *text)
{
    if (text->len < scrubber->shortest)
        return true;
    struct search search = {scrubber, *text, .whole = true};
    run_search(&search);
    end_piece(scrubber, true);
    if (search.copy)
        text->ptr = search.copy;
    return !scrubber->failed;
}

static void drop_released(struct scrubber *self)
{
    if (self->released)
        buf_consume(&self->held, self->released);
    self->released = 0;
}

void scrub_follow_messages(struct scrubber *scrubber)
{
    scrubber->messages.followed = true;
}

/* Whether `data` ends where a message does. Unknown flags show that these are no messages. */
static bool read_messages(struct messages *messages, struct slice data)
{
    while (messages->followed && data.len) {
        size_t taken = 1;
        if (messages->prefix_read == MESSAGE_PREFIX) {
            taken = min_size(messages->left, data.len);
            messages->left -= (uint32_t)taken;
        } else if (messages->prefix_read++) {
            messages->left = messages->left << 8 | (uint8_t)data.ptr[0];
        } else {
            messages->followed = !((uint8_t)data.ptr[0] & ~MESSAGE_FLAGS);
        }
        data = slice_skip(data, taken);
        if (messages->prefix_read == MESSAGE_PREFIX && !messages->left)
            messages->prefix_read = 0;
    }
    return messages->followed && !messages->prefix_read;
}

/* No occurrence spans a control byte, and none is among the bytes that are held already. */
static size_t count_to_hold(const struct scrubber *self, size_t held, struct slice data)
{
    const size_t most = min_size(data.len, self->most_held);
    for (size_t run = 0; run < most; run++) {
        const uint8_t byte = (uint8_t)data.ptr[data.len - 1 - run];
        if (byte < ' ' || byte == 0x7f)
            return run;
    }
    return min_size(held + data.len, self->most_held);
}

bool scrub_feed(struct scrubber *scrubber, struct slice data, struct scrub_output *output)
{
    drop_released(scrubber);
    bool proves_long = scrubber->fed < LONG_STREAM && scrubber->fed + data.len >= LONG_STREAM;
    scrubber->fed += data.len;
    if (proves_long && !make_sieve(scrubber, LARGE_SIEVE))
        return false;
    struct search search = {scrubber, data, .held = buf_len(&scrubber->held)};
    run_search(&search);
    end_piece(scrubber, false);
    size_t free_to_go = search.held + data.len;
    if (!read_messages(&scrubber->messages, data))
        free_to_go -= count_to_hold(scrubber, search.held, data);
    scrubber->released = search.copy ? free_to_go : min_size(free_to_go, search.held);
    output->borrowed = slice_head(data, free_to_go - scrubber->released);
    if (!search.copy)
        buf_append(&scrubber->held, slice_skip(data, output->borrowed.len));
    output->copied = slice_head(buf_slice(&scrubber->held), scrubber->released);
    return !scrubber->failed && !scrubber->held.failed;
}

bool scrub_is_holding(const struct scrubber *scrubber)
{
    return buf_len(&scrubber->held) > scrubber->released;
}

struct slice scrub_release(struct scrubber *scrubber)
{
    drop_released(scrubber);
    const struct slice held = buf_slice(&scrubber->held);
    size_t matched = 0;
    for (size_t i = 0; i < scrubber->form_count; i++)
        matched = max_size(matched, scrubber->forms[i].matched);
    scrubber->released = held.len - min_size(matched, held.len);
    return slice_head(held, scrubber->released);
}

struct slice scrub_finish(struct scrubber *scrubber)
{
    end_piece(scrubber, true);
    return scrub_release(scrubber);
}

uint64_t scrubber_count(const struct scrubber *scrubber)
{
    return scrubber->count;
}

void scrubber_close(struct scrubber *scrubber)
{
    if (scrubber)
        buf_free(&scrubber->held);
}
