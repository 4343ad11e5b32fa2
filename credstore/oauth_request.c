#include "credstore/oauth_request.h"

#include "rules/path.h"

#define GRANT "grant_type"
#define REFRESH "refresh_token"

/* RFC 6749 §2.3.1: what tells the server which client this is. */
static const char *const client_members[] = {"client_id", "client_secret"};
static const char *const client_fields[] = {"authorization", "user-agent"};

enum oauth_aim oauth_aim_of(const struct oauth *oauth, const struct destination *destination,
                            struct slice target)
{
    if (!binding_covers(&oauth->token_host, destination))
        return OAUTH_ELSEWHERE;
    if (!oauth->token_path)
        return OAUTH_SURELY;
    AUTO_BUF struct buf pattern = {0};
    if (path_fault(target) || !path_literal_pattern(slice_of(oauth->token_path), &pattern) ||
        pattern.failed)
        return OAUTH_PERHAPS;
    bool any = false;
    bool every = true;
    struct path path;
    for (unsigned reading = 0; reading <= PATH_EVERY_HABIT; reading++) {
        path_read(target, reading, &path);
        every &= path_matches(&path, buf_slice(&pattern));
        path_fold(&path);
        any |= path_matches(&path, buf_slice(&pattern));
    }
    if (every)
        return OAUTH_SURELY;
    return any ? OAUTH_PERHAPS : OAUTH_ELSEWHERE;
}

static bool find_encoding(const struct fields *fields, enum oauth_encoding *encoding)
{
    const struct field *field = fields_find(fields, SLICE("content-type"));
    if (!field || fields_find(fields, SLICE("content-encoding")))
        return false;
    struct slice type;
    struct slice parameters;
    slice_cut(field->value, ';', &type, &parameters);
    type = slice_trim(type);
    *encoding = slice_equal_fold(type, oauth_media_type(OAUTH_JSON)) ? OAUTH_JSON : OAUTH_FORM;
    return slice_equal_fold(type, oauth_media_type(*encoding));
}

/* Some servers ignore the case of names. */
static bool is_repeated(json_t *members, const char *wanted)
{
    const char *name;
    json_t *value;
    json_object_foreach (members, name, value) {
        if (slice_equal_fold(slice_of(name), slice_of(wanted)) &&
            (strcmp(name, wanted) != 0 || json_is_array(value)))
            return true;
    }
    return false;
}

const char *oauth_request_read(struct oauth_request *request, const struct oauth *oauth,
                               struct slice body)
{
    const struct slice sentinel = slice_of(oauth->refresh_sentinel);
    if (find_encoding(&request->fields, &request->encoding))
        request->members = oauth_body_read(body, request->encoding);
    if (!request->members)
        return slice_find(body, sentinel) == SIZE_MAX
                   ? NULL
                   : "the body is not the form or the JSON object that its Content-Type must name";
    if (is_repeated(request->members, REFRESH) || is_repeated(request->members, GRANT))
        return "it must have " REFRESH " and " GRANT " at most once, in lower case";
    const json_t *grant = json_object_get(request->members, GRANT);
    request->refreshes =
        slice_equal(json_slice(json_object_get(request->members, REFRESH)), sentinel);
    if (request->refreshes && grant && !slice_equal(json_slice(grant), SLICE(REFRESH)))
        return "it has the refresh token, so its " GRANT " must be " REFRESH;
    return NULL;
}

bool oauth_request_renew(struct oauth_request *request, struct slice token, struct arena *arena,
                         struct buf *body)
{
    if (!oauth_body_set(request->members, REFRESH, token))
        return false;
    oauth_body_write(request->members, request->encoding, body);
    return !body->failed && fields_set(&request->fields, arena, SLICE("content-type"),
                                       oauth_media_type(request->encoding));
}

bool oauth_request_remember(const struct oauth_request *request, struct buf *client)
{
    json_auto_t *members = json_pack("{s:s}", GRANT, REFRESH);
    json_auto_t *fields = json_pack("{s:s}", "accept", "application/json");
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(client_members); i++) {
        json_t *value = json_object_get(request->members, client_members[i]);
        ok &= !json_is_string(value) || json_object_set(members, client_members[i], value) == 0;
    }
    for (size_t i = 0; i < COUNT_OF(client_fields); i++) {
        const struct field *field = fields_find(&request->fields, slice_of(client_fields[i]));
        ok &= !field || json_object_set_new(fields, client_fields[i], json_text(field->value)) == 0;
    }
    char destination[DESTINATION_TEXT_SIZE];
    struct slice path;
    struct slice query;
    slice_cut(request->target, '?', &path, &query);
    json_auto_t *json =
        json_pack("{s:s, s:b, s:o, s:o, s:b, s:O, s:O}", "destination",
                  destination_format(&request->destination, destination).ptr, "tls", request->tls,
                  "authority", json_text(request->authority), "path", json_text(path), "json",
                  request->encoding == OAUTH_JSON, "members", members, "fields", fields);
    if (json)
        json_append(client, json);
    return ok && json && !client->failed;
}

static bool recall_fields(json_t *remembered, struct arena *arena, struct fields *fields)
{
    const char *key;
    json_t *text;
    json_object_foreach (remembered, key, text) {
        struct slice name = slice_of(key);
        struct slice value = json_slice(text);
        if (!arena_keep(arena, &name) || !arena_keep(arena, &value) ||
            !fields_add(fields, arena, name, value))
            return false;
    }
    return true;
}

bool oauth_request_recall(struct oauth_request *request, struct slice client, struct arena *arena)
{
    struct error err;
    json_auto_t *json = json_parse(client, &err);
    request->tls = json_is_true(json_object_get(json, "tls"));
    request->method = SLICE("POST");
    request->authority = json_slice(json_object_get(json, "authority"));
    request->target = json_slice(json_object_get(json, "path"));
    request->members = json_incref(json_object_get(json, "members"));
    request->encoding = json_is_true(json_object_get(json, "json")) ? OAUTH_JSON : OAUTH_FORM;
    request->refreshes = true;
    return request->members &&
           destination_parse(json_slice(json_object_get(json, "destination")), 0,
                             &request->destination, &err) &&
           arena_keep(arena, &request->authority) && arena_keep(arena, &request->target) &&
           recall_fields(json_object_get(json, "fields"), arena, &request->fields);
}
