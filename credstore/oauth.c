#include "credstore/oauth.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "credstore/keep.h"
#include "credstore/secret.h"

static const char *text_at(const json_t *block, const char *part, const char *key,
                           const char *otherwise)
{
    const json_t *value = json_object_get(json_object_get(block, part), key);
    return json_string_length(value) ? json_string_value(value) : otherwise;
}

static const char *keep(struct arena *arena, const char *text)
{
    return keep_terminated(arena, slice_of(text)).ptr;
}

static const char *keep_joined(struct arena *arena, const char *first, const char *second)
{
    AUTO_FREE char *joined = xformat("%s%s", first, second);
    return keep(arena, joined);
}

static const char *keep_sentinel(struct arena *arena, const json_t *block, const char *key,
                                 const char *service, const char *ending)
{
    const char *given = text_at(block, "sentinels", key, NULL);
    return given ? keep(arena, given) : keep_joined(arena, service, ending);
}

static const char *keep_field(struct arena *arena, const json_t *block, const char *key,
                              const char *usual)
{
    return keep(arena, text_at(block, "responseFields", key, usual));
}

static const char *keep_hosts(struct arena *arena, const json_t *hosts)
{
    AUTO_BUF struct buf joined = {0};
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        if (i)
            buf_append_byte(&joined, HOST_SEPARATOR);
        buf_append(&joined, json_slice(json_array_get(hosts, i)));
    }
    return keep(arena, buf_string(&joined));
}

bool oauth_is_managed(const json_t *block)
{
    return text_at(block, "tokenEndpoint", "host", NULL) &&
           !json_is_true(json_object_get(block, "passthrough"));
}

bool oauth_read(const json_t *block, const char *service, struct arena *arena, struct oauth *oauth,
                struct error *err)
{
    const char *host = text_at(block, "tokenEndpoint", "host", "");
    const char *path = text_at(block, "tokenEndpoint", "path", NULL);
    *oauth = (struct oauth){
        .token_path = path ? keep(arena, path) : NULL,
        .endpoint = keep_joined(arena, host, path ? path : ""),
        .hosts = keep_hosts(arena, json_object_get(block, "resourceHosts")),
        .access_sentinel =
            keep_sentinel(arena, block, "accessToken", service, "-access-" SECRET_SHARED_SENTINEL),
        .refresh_sentinel = keep_sentinel(arena, block, "refreshToken", service,
                                          "-refresh-" SECRET_SHARED_SENTINEL),
        .access_field = keep_field(arena, block, "accessToken", "access_token"),
        .refresh_field = keep_field(arena, block, "refreshToken", "refresh_token"),
        .expiry_field = keep_field(arena, block, "expiresIn", "expires_in"),
    };
    return binding_parse(host, &oauth->token_host, err) ||
           FAIL_PREFIX(err, "the token endpoint of %s", service);
}

void oauth_free(struct oauth *oauth)
{
    binding_free(&oauth->token_host);
}

#define LOGIN_FORMAT "{s:s%, s:s%, s:s%, s:I, s:I}"
#define PACKED(text) (text).len ? (text).ptr : "", (text).len

bool oauth_login_write(const struct oauth_login *login, struct buf *payload)
{
    json_auto_t *json =
        json_pack(LOGIN_FORMAT, "access", PACKED(login->access), "refresh", PACKED(login->refresh),
                  "client", PACKED(login->client), "due_at", (json_int_t)login->due_at,
                  "expires_at", (json_int_t)login->expires_at);
    if (json)
        json_append(payload, json);
    return json && !payload->failed;
}

static int64_t monotonic_of(int64_t wall)
{
    return wall ? wall - clock_wall() + clock_monotonic() : INT64_MAX;
}

bool oauth_fill_supply(struct supply *supply, struct slice payload, struct error *err)
{
    struct supply_content content = {0};
    json_int_t due_at;
    json_int_t expires_at;
    json_auto_t *json = json_parse(payload, err);
    if (json_unpack(json, LOGIN_FORMAT, "access", &content.value.ptr, &content.value.len, "refresh",
                    &content.renewer.ptr, &content.renewer.len, "client", &content.details.ptr,
                    &content.details.len, "due_at", &due_at, "expires_at", &expires_at) != 0)
        return FAIL(err, ERROR_INTERNAL, "the login to %s cannot be read",
                    supply_source(supply)->name);
    content.due_at = monotonic_of(due_at);
    content.usable_until = monotonic_of(expires_at);
    return supply_put(supply, &content) || FAIL(err, ERROR_INTERNAL, "memory has run out");
}
