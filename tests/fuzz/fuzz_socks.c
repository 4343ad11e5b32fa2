/* Reads a guest's messages with proxyd/net/socks.c, and a parent's answers, in SOCKS5 or to
 * CONNECT, with proxyd/egress/parent_talk.c. How they are cut changes nothing, and a parent is
 * asked for the destination that the guest named.
 *
 * Input: a byte for who speaks, a byte for the cuts, and what is said. */
#include "proxyd/egress/parent_talk.h"
#include "proxyd/net/socks.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"

enum {
    FROM_PARENT = 1,
    WITH_LOGIN = 2,
    IN_HTTP = 4,
    LONGEST_MESSAGE = 3 + 2 * UINT8_MAX, /* a login */
    MOST_HEAD_BYTES = 100,
};

typedef enum socks_result socks_reader(struct slice input, struct socks_message *message);

/* Takes a message off `input`. Less than the message is never enough, and no more is needed. */
static bool take_message(socks_reader *read, struct slice *input, struct socks_message *message)
{
    enum socks_result result = read(*input, message);
    INVARIANT(result != SOCKS_MORE || input->len < LONGEST_MESSAGE);
    INVARIANT(result != SOCKS_BAD || (message->fault && message->code != SOCKS_SUCCEEDED));
    if (result != SOCKS_DONE)
        return false;
    INVARIANT(message->length <= input->len);
    for (size_t length = 0; length <= message->length; length++) {
        struct socks_message part;
        AUTO_FREE char *copy = exact_copy(slice_head(*input, length));
        result = read((struct slice){copy, length}, &part);
        INVARIANT(result == (length < message->length ? SOCKS_MORE : SOCKS_DONE));
        INVARIANT(result == SOCKS_MORE ||
                  (slice_equal(part.methods, message->methods) &&
                   slice_equal(part.password, message->password) &&
                   slice_equal(part.name, message->name) && part.port == message->port));
    }
    *input = slice_skip(*input, message->length);
    return true;
}

static bool read_destination(const struct socks_message *request, struct destination *destination)
{
    struct error err;
    destination->port = request->port;
    if (request->named)
        return host_parse(request->name, &destination->host, &err);
    host_from_address(&request->address, &destination->host);
    return true;
}

static void hear_guest(struct slice input, bool with_login)
{
    struct socks_message message;
    struct destination asked;
    struct destination told;
    if (!take_message(socks_read_offer, &input, &message) ||
        (with_login && !take_message(socks_read_login, &input, &message)) ||
        !take_message(socks_read_addressed, &input, &message) ||
        !read_destination(&message, &asked))
        return;
    AUTO_BUF struct buf wire = {0};
    socks_write_connect(&wire, &asked);
    INVARIANT(socks_read_addressed(buf_slice(&wire), &message) == SOCKS_DONE);
    INVARIANT(message.length == buf_len(&wire) && message.code == SOCKS_CONNECT);
    INVARIANT(read_destination(&message, &told) && destination_equal(&asked, &told));
}

struct hearing {
    struct parent_talk talk;
    enum talk_result result;
    struct buf said;
    size_t left; /* for the origin */
};

static struct hearing hear_parent(const struct parent *parent, struct slice input,
                                  struct cutter cutter)
{
    struct hearing hearing = {.talk = {.parent = parent, .most_bytes = MOST_HEAD_BYTES}};
    AUTO_BUF struct buf in = {0};
    struct error err;
    INVARIANT(destination_parse(SLICE("example.com"), 443, &hearing.talk.target, &err));
    parent_talk_start(&hearing.talk, &hearing.said);
    while (hearing.result == TALK_MORE && input.len) {
        size_t length = cutter_next(&cutter, input.len);
        buf_append(&in, slice_head(input, length));
        input = slice_skip(input, length);
        hearing.result = parent_talk_hear(&hearing.talk, &in, &hearing.said);
        INVARIANT(hearing.result != TALK_MORE ||
                  buf_len(&in) <= (parent_speaks_http(parent) ? MOST_HEAD_BYTES : LONGEST_MESSAGE));
    }
    hearing.left = hearing.result == TALK_DONE ? buf_len(&in) + input.len : 0;
    return hearing;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    const uint8_t choice = take_choice(&input);
    const struct cutter cutter = cutter_of(take_choice(&input));
    if (!(choice & FROM_PARENT)) {
        hear_guest(input, choice & WITH_LOGIN);
        return 0;
    }
    struct parent parent = {0};
    if (choice & WITH_LOGIN)
        parent = (struct parent){.user = "user", .password = "password"};
    parent.kind = choice & IN_HTTP ? PARENT_HTTP : PARENT_SOCKS5H;
    struct hearing whole = hear_parent(&parent, input, (struct cutter){0});
    struct hearing cut = hear_parent(&parent, input, cutter);
    INVARIANT(whole.result == cut.result && whole.left == cut.left);
    INVARIANT(strcmp(whole.talk.fault, cut.talk.fault) == 0);
    INVARIANT(slice_equal(buf_slice(&whole.said), buf_slice(&cut.said)));
    buf_free(&whole.said);
    buf_free(&cut.said);
    return 0;
}
