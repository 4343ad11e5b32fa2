#include "credstore/oauth_body.h"

#include "common/percent.h"

struct slice oauth_media_type(enum oauth_encoding encoding)
{
    return encoding == OAUTH_JSON ? SLICE("application/json")
                                  : SLICE("application/x-www-form-urlencoded");
}

static bool unescape(struct slice text, struct buf *out)
{
    if (percent_has_bad_escape(text))
        return false;
    while (text.len) {
        bool is_space = text.ptr[0] == '+';
        char byte = percent_take(&text);
        if (!byte)
            return false;
        buf_append_byte(out, (char)(is_space ? ' ' : byte));
    }
    return !out->failed;
}

static bool add_pair(json_t *members, struct slice pair)
{
    AUTO_BUF struct buf name = {.secret = true};
    AUTO_BUF struct buf text = {.secret = true};
    struct slice before;
    struct slice after;
    if (!slice_cut(pair, '=', &before, &after) || !unescape(before, &name) ||
        !unescape(after, &text))
        return false;
    const char *key = buf_string(&name);
    json_t *value = json_stringn(buf_slice(&text).ptr, buf_len(&text));
    json_t *earlier = json_object_get(members, key);
    if (json_is_array(earlier))
        return json_array_append_new(earlier, value) == 0;
    return json_object_set_new(members, key, earlier ? json_pack("[Oo]", earlier, value) : value) ==
           0;
}

static json_t *read_form(struct slice text)
{
    json_auto_t *members = json_object();
    for (struct slice pair; slice_next(&text, '&', &pair);) {
        if (pair.len && !add_pair(members, pair))
            return NULL;
    }
    return json_incref(members);
}

json_t *oauth_body_read(struct slice text, enum oauth_encoding encoding)
{
    if (encoding == OAUTH_FORM)
        return read_form(slice_trim(text));
    struct error err;
    json_auto_t *members = json_parse(text, &err);
    return json_is_object(members) ? json_incref(members) : NULL;
}

void oauth_form_escape(struct slice text, struct buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        if (slice_is_made_of((struct slice){text.ptr + i, 1}, "-._~"))
            buf_append_byte(out, text.ptr[i]);
        else
            buf_printf(out, "%%%02X", (unsigned char)text.ptr[i]);
    }
}

static void write_pair(const char *name, const json_t *value, struct buf *out)
{
    if (buf_len(out))
        buf_append_byte(out, '&');
    oauth_form_escape(slice_of(name), out);
    buf_append_byte(out, '=');
    oauth_form_escape(json_slice(value), out);
}

void oauth_body_write(json_t *members, enum oauth_encoding encoding, struct buf *out)
{
    if (encoding == OAUTH_JSON) {
        json_append(out, members);
        return;
    }
    const char *name;
    json_t *value;
    json_object_foreach (members, name, value) {
        if (!json_is_array(value))
            write_pair(name, value, out);
        for (size_t i = 0; i < json_array_size(value); i++)
            write_pair(name, json_array_get(value, i), out);
    }
}

bool oauth_body_set(json_t *members, const char *name, struct slice value)
{
    return json_object_set_new(members, name, json_stringn(value.ptr, value.len)) == 0;
}
