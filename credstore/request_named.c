/* What `secret set` asks for: a service's key, or a registry's login. */
#include <stdio.h>

#include "common/text.h"
#include "credstore/payload.h"
#include "rules/path.h"
#include "rules/target.h"

/* Docker Hub goes by several names, and issues its tokens on another host. */
#define DOCKER_HUB "docker.io"
#define DOCKER_HUB_HOSTS "registry-1.docker.io index.docker.io registry.hub.docker.com"
#define DOCKER_HUB_TOKENS "https://auth.docker.io/token"

enum {
    SERVICE_NAME_LIMIT = 128,
};

bool secret_service_name_check(const char *name, struct error *err)
{
    struct slice text = slice_of(name);
    return (text.len && text.len <= SERVICE_NAME_LIMIT && slice_is_made_of(text, "-_.")) ||
           FAIL_INVALID(err,
                        "SERVICE, not shown since it may be the secret, is no service's name; use "
                        "1 to %d letters, digits, '-', '_' and '.', as in anthropic",
                        SERVICE_NAME_LIMIT);
}

static bool read_target(const char *flag, const char *typed, struct target *target,
                        struct error *err)
{
    if (strchr(typed, '@'))
        return FAIL_INVALID(err, "%s holds a login; give that with --username and --password-stdin",
                            flag);
    if (!target_parse(slice_of(typed), target, err))
        return FAIL_PREFIX(err, "%s", flag);
    return target->scheme != SCHEME_HTTP || host_is_local(&target->destination.host) ||
           FAIL_INVALID(err, "%s '%s' would get the login in clear; use https", flag,
                        SHOWN(slice_of(typed)));
}

static bool is_listed(struct slice list, struct slice wanted)
{
    for (struct slice item; slice_next(&list, ' ', &item);) {
        if (slice_equal(item, wanted))
            return true;
    }
    return false;
}

static bool read_registry(const char *typed, struct destination *destination,
                          char name[DESTINATION_TEXT_SIZE], struct error *err)
{
    struct target target = {0};
    bool names_image = strchr(typed, '/') && !strstr(typed, "://") && !strchr(typed, '@');
    if (!names_image && !read_target("--registry", typed, &target, err))
        return false;
    /* Docker's own files name a registry by the root of its API. */
    struct slice path = target.path_and_query;
    if (names_image || (path.len && !is_listed(SLICE("/ /v1 /v1/ /v2 /v2/"), path)))
        return FAIL_INVALID(err, "--registry '%s' has a path; give only the host, as in ghcr.io",
                            SHOWN(slice_of(typed)));
    *destination = target.destination;
    struct slice text = destination_format(destination, name);
    if (slice_ends_with(text, SLICE(":443")))
        name[text.len - strlen(":443")] = '\0';
    if (is_listed(SLICE(DOCKER_HUB_HOSTS), slice_of(name)))
        memcpy(name, DOCKER_HUB, sizeof DOCKER_HUB);
    return true;
}

bool secret_registry_name(const char *typed, char name[DESTINATION_TEXT_SIZE], struct error *err)
{
    struct destination destination;
    return read_registry(typed, &destination, name, err);
}

static bool check_auth_endpoint(const char *url, struct error *err)
{
    struct target target = {0};
    if (!read_target("--registry-auth-endpoint", url, &target, err))
        return false;
    struct slice path = target.path_and_query;
    return (target.scheme != SCHEME_NONE && !strpbrk(url, "?#* ") &&
            !(path.len && path_fault(path))) ||
           FAIL_INVALID(err, "--registry-auth-endpoint must be an https URL with a plain path and "
                             "no query; write it like https://auth.example.com/token");
}

static bool check_username(const char *username, struct error *err)
{
    struct slice text = slice_of(username);
    if (text.len == 0)
        return FAIL_INVALID(err, "a registry's login needs a user; give --username");
    return (!slice_has(text, ':') && !secret_has_control(text)) ||
           FAIL_INVALID(err, "--username holds a colon or a control character, which Basic "
                             "credentials cannot carry; give the user's name alone");
}

static bool complete_registry(const char *typed, struct secret_request *request, struct error *err)
{
    struct secret_terms *terms = &request->terms;
    struct destination destination;
    char authority[DESTINATION_TEXT_SIZE];
    if (!payload_check_public(request, "--username", terms->username, err) ||
        !payload_check_public(request, "--registry-auth-endpoint", terms->auth_endpoint, err) ||
        !read_registry(typed, &destination, request->registry, err) ||
        !check_username(terms->username, err) ||
        (terms->auth_endpoint && !check_auth_endpoint(terms->auth_endpoint, err)))
        return false;
    bool is_hub = strcmp(request->registry, DOCKER_HUB) == 0;
    buf_append(&request->hosts,
               is_hub ? SLICE(DOCKER_HUB_HOSTS) : destination_format(&destination, authority));
    terms->kind = SECRET_REGISTRY;
    terms->name = request->registry;
    terms->hosts = buf_string(&request->hosts);
    if (is_hub && !terms->auth_endpoint)
        terms->auth_endpoint = DOCKER_HUB_TOKENS;
    return true;
}

bool secret_request_read_named(const json_t *json, struct secret_request *request,
                               struct error *err)
{
    struct secret_terms *terms = &request->terms;
    struct payload_members members = {0};
    const char *registry = NULL;
    if (!JSON_READ(json, err, PAYLOAD_MEMBERS(&members, terms),
                   {"service", JSON_KIND_STRING, &terms->name},
                   {"registry", JSON_KIND_STRING, &registry},
                   {"force", JSON_KIND_BOOL, &request->force},
                   {"username", JSON_KIND_STRING, &terms->username},
                   {"auth_endpoint", JSON_KIND_STRING, &terms->auth_endpoint}))
        return false;
    if (!terms->name == !registry)
        return FAIL_INVALID(err, "say what the secret is for by one of SERVICE and --registry");
    if (registry && members.mode)
        return FAIL_INVALID(err, "--mode does not apply to a registry's login; leave it out");
    if (!registry && (terms->username || terms->auth_endpoint))
        return FAIL_INVALID(err, "--username and --registry-auth-endpoint go only with --registry");
    if (!payload_read(json, &members, request, err))
        return false;
    if (registry)
        return payload_check_public(request, "--registry", registry, err) &&
               complete_registry(registry, request, err);
    terms->kind = SECRET_SERVICE;
    request->keeps_mode = !members.mode;
    return secret_service_name_check(terms->name, err) &&
           payload_check_public(request, "SERVICE", terms->name, err);
}
