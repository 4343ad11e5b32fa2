#include "credstore/oauth_reply.h"

#include "common/clock.h"
#include "credstore/oauth_body.h"
#include "credstore/scrub.h"
#include "credstore/secret.h"

#define NO_MEMORY "memory has run out"
#define LONGEST_LIFE (3650 * DAY)

/* A token is refreshed when a quarter of its life is left, or this much if that is less. */
#define LONGEST_MARGIN MINUTE

/* A server that grants tokens of no life must not have the store written for every request. */
#define SHORTEST_USE (500 * MILLISECOND)

static bool add_hidden(struct oauth_reply *reply, struct arena *arena, struct slice text)
{
    struct hidden_text *hidden = arena_alloc(arena, sizeof *hidden);
    if (!hidden || !arena_keep(arena, &text))
        return false;
    *hidden = (struct hidden_text){text, reply->hidden};
    reply->hidden = hidden;
    return true;
}

bool oauth_reply_hide(struct oauth_reply *reply, struct arena *arena, struct slice text)
{
    if (text.len < SECRET_SCRUBBED_LENGTH)
        return true;
    AUTO_BUF struct buf escaped = {.secret = true};
    oauth_form_escape(text, &escaped);
    return !escaped.failed && add_hidden(reply, arena, text) &&
           (buf_len(&escaped) == text.len || add_hidden(reply, arena, buf_slice(&escaped)));
}

static bool mask(struct oauth_reply *reply, struct arena *arena)
{
    struct scrubber *scrubber = scrubber_new(reply->hidden, arena);
    struct slice body = buf_slice(&reply->body);
    if (!scrubber || !scrub_whole(scrubber, &body))
        return false;
    if (body.ptr != buf_slice(&reply->body).ptr) {
        buf_free(&reply->body);
        buf_append(&reply->body, body);
    }
    for (size_t i = 0; i < reply->fields.count; i++) {
        struct field *field = &reply->fields.items[i];
        if (!scrub_whole(scrubber, &field->name) || !scrub_whole(scrubber, &field->value))
            return false;
    }
    return !reply->body.failed;
}

/* It has to go into a field, and to look the same inside a JSON string. */
static bool is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];
        if (byte <= ' ' || byte > '~' || byte == '"' || byte == '\\')
            return false;
    }
    return text.len > 0;
}

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value) && !(json_is_string(value) && !json_string_length(value));
}

static int64_t lifetime_of(const json_t *value)
{
    const int64_t most = LONGEST_LIFE / SECOND;
    uint64_t seconds;
    if (json_is_number(value) && json_number_value(value) >= 0 &&
        json_number_value(value) <= (double)most)
        return (int64_t)(json_number_value(value) * SECOND);
    return slice_to_uint(json_slice(value), (uint64_t)most, &seconds) ? (int64_t)seconds * SECOND
                                                                      : -1;
}

static bool exchange_token(struct oauth_reply *reply, struct arena *arena, json_t *members,
                           const char *name, const char *sentinel, struct slice *token)
{
    *token = json_slice(json_object_get(members, name));
    return !token->len || (arena_keep(arena, token) && oauth_reply_hide(reply, arena, *token) &&
                           oauth_body_set(members, name, slice_of(sentinel)));
}

static const char *take_tokens(struct oauth_reply *reply, const struct oauth *oauth,
                               struct arena *arena, json_t *members)
{
    const json_t *access = json_object_get(members, oauth->access_field);
    const json_t *refresh = json_object_get(members, oauth->refresh_field);
    const json_t *error = json_object_get(members, "error");
    bool succeeded = reply->status < 300;
    if (!is_given(access) && !is_given(refresh)) {
        reply->invalid_grant = slice_equal(json_slice(error), SLICE("invalid_grant"));
        return succeeded && !is_given(error)
                   ? "its reply has no access token where the kit's responseFields say"
                   : NULL;
    }
    if (!succeeded || !is_token(json_slice(access)) ||
        (is_given(refresh) && !is_token(json_slice(refresh))))
        return "its reply has tokens that cannot be used";
    reply->lifetime = lifetime_of(json_object_get(members, oauth->expiry_field));
    if (exchange_token(reply, arena, members, oauth->access_field, oauth->access_sentinel,
                       &reply->access) &&
        exchange_token(reply, arena, members, oauth->refresh_field, oauth->refresh_sentinel,
                       &reply->refresh))
        return NULL;
    reply->access = (struct slice){0};
    return NO_MEMORY;
}

/* Servers mislabel these bodies, so the text decides. */
static json_t *read_members(struct slice body, enum oauth_encoding *encoding)
{
    body = slice_trim(body);
    *encoding = slice_starts_with(body, SLICE("{")) ? OAUTH_JSON : OAUTH_FORM;
    bool is_prose = slice_has(body, ' ') || slice_has(body, '<') || slice_has(body, '"');
    return *encoding == OAUTH_FORM && is_prose ? NULL : oauth_body_read(body, *encoding);
}

static const char *disarm_body(struct oauth_reply *reply, const struct oauth *oauth,
                               struct arena *arena)
{
    const struct field *coding = fields_find(&reply->fields, SLICE("content-encoding"));
    if (coding && !slice_equal_fold(coding->value, SLICE("identity")))
        return "its reply is compressed, though the request asked for identity";
    enum oauth_encoding encoding;
    json_auto_t *members = read_members(buf_slice(&reply->body), &encoding);
    if (!members)
        return reply->status < 300 ? "its reply is neither a JSON object nor a form" : NULL;
    const char *fault = take_tokens(reply, oauth, arena, members);
    if (fault)
        return fault;
    /* Written afresh, a token has one spelling, whatever escapes the server chose. */
    buf_free(&reply->body);
    oauth_body_write(members, encoding, &reply->body);
    return reply->body.failed ? NO_MEMORY : NULL;
}

const char *oauth_reply_disarm(struct oauth_reply *reply, const struct oauth *oauth,
                               struct arena *arena)
{
    static const char *const outdated[] = {"etag", "digest", "content-digest", "repr-digest",
                                           "content-md5"};
    if (reply->status < 200 || (reply->status >= 300 && reply->status < 400))
        return "it redirects or switches protocols, which could bring tokens to the guest";
    const char *fault = buf_len(&reply->body) ? disarm_body(reply, oauth, arena) : NULL;
    if (fault)
        return fault;
    for (size_t i = 0; i < COUNT_OF(outdated); i++)
        fields_remove(&reply->fields, slice_of(outdated[i]));
    return !reply->hidden || mask(reply, arena) ? NULL : NO_MEMORY;
}

struct oauth_login oauth_reply_login(const struct oauth_reply *reply, int64_t now)
{
    struct oauth_login login = {reply->access, reply->refresh};
    if (reply->lifetime < 0)
        return login;
    int64_t margin = reply->lifetime / 4 < LONGEST_MARGIN ? reply->lifetime / 4 : LONGEST_MARGIN;
    int64_t use = reply->lifetime - margin;
    login.due_at = now + (use > SHORTEST_USE ? use : SHORTEST_USE);
    login.expires_at = now + reply->lifetime;
    return login;
}
