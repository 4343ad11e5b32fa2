/* The credentials of each kind of secret. */
#include "common/alloc.h"
#include "common/json.h"
#include "credstore/keep.h"
#include "credstore/keyring_parts.h"
#include "credstore/service.h"

#define AUTHORIZATION "Authorization"
#define BEARER_FORMAT "Bearer " FORMAT_SLOT

static struct slice keep(const struct builder *builder, const char *text)
{
    return keep_terminated(&builder->keyring->arena, slice_of(text));
}

static struct original *new_original(struct keyring *keyring)
{
    struct original *original = xcheck(arena_alloc(&keyring->arena, sizeof *original));
    *original = (struct original){.next = keyring->originals};
    keyring->originals = original;
    return original;
}

/* NULL if the field's hosts cannot be read. */
static struct credential *add(struct builder *builder, const struct held *secret,
                              const char *placeholder, const struct service_field *field)
{
    const struct secret_terms *terms = &secret->terms;
    struct credential *credential = &new_original(builder->keyring)->credential;
    *credential = (struct credential){
        .kind = terms->kind,
        .name = secret->name,
        .placeholder = keep(builder, placeholder),
        .supply = secret->supply,
        .header = keep(builder, field->header),
        .format = keep(builder, field->format),
        .username = keep(builder, field->username),
        .mode = terms->mode,
        .path = slice_of(terms->path),
        .allow_cleartext = terms->allow_cleartext,
        .no_scrub = terms->no_scrub,
    };
    *builder->end = credential;
    builder->end = &credential->next;
    if (!field->hosts || !field->hosts[0] ||
        (terms->allow_cleartext ? binding_parse_cleartext
                                : binding_parse)(field->hosts, &credential->binding, builder->err))
        return credential;
    error_prefix(builder->err, "the secret %s", secret->name.ptr);
    return NULL;
}

/* A service that is not built in has no field, so only a kit can send it. */
static bool add_service(struct builder *builder, const struct held *secret)
{
    const struct service *service = service_find(secret->name.ptr);
    if (!service)
        return true;
    for (const struct service_field *field = service->fields; field->hosts; field++) {
        if (!add(builder, secret, service->sentinel, field))
            return false;
    }
    const struct held *bound = keyring_find(builder->keyring, SECRET_BINDING, NULL, service->name);
    if (!bound)
        return true;
    struct service_field further = service->fields[0];
    further.hosts = bound->terms.hosts;
    return add(builder, secret, service->sentinel, &further) != NULL;
}

static bool add_registry(struct builder *builder, const struct held *secret)
{
    const struct secret_terms *terms = &secret->terms;
    struct service_field field = {terms->hosts, AUTHORIZATION, .username = terms->username};
    if (!add(builder, secret, NULL, &field))
        return false;
    if (!terms->auth_endpoint)
        return true;
    const char *scheme_end = strstr(terms->auth_endpoint, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : terms->auth_endpoint;
    struct slice host = {authority, strcspn(authority, "/?#")};
    struct slice path = {authority + host.len, strcspn(authority + host.len, "?#")};
    field.hosts = keep_terminated(&builder->keyring->arena, host).ptr;
    struct credential *endpoint = add(builder, secret, NULL, &field);
    if (endpoint)
        endpoint->path = path.len ? path : SLICE("/");
    return endpoint != NULL;
}

bool keyring_add_secret(struct builder *builder, const struct held *secret)
{
    const struct secret_terms *terms = &secret->terms;
    if (terms->kind == SECRET_SERVICE)
        return add_service(builder, secret);
    if (terms->kind == SECRET_REGISTRY)
        return add_registry(builder, secret);
    const struct service_field field = {terms->hosts, terms->header, terms->format};
    return add(builder, secret, terms->placeholder, &field) != NULL;
}

/* The field that the table has for the domain, or else the service's first. */
static struct service_field usual_field(const struct service *service, const char *domain)
{
    struct slice wanted = {domain, strcspn(domain, ":")};
    for (const struct service_field *field = service->fields; field->hosts; field++) {
        struct slice rest = slice_of(field->hosts);
        for (struct slice host; slice_next(&rest, HOST_SEPARATOR, &host);) {
            if (slice_equal(host, wanted))
                return *field;
        }
    }
    return service->fields[0];
}

/* An older kit's entry may name no field. If the table has none either, the key only replaces its
 * sentinel. */
static struct service_field field_of_entry(const json_t *entry, const struct service *service)
{
    const char *domain = json_string_at(entry, "domain");
    struct service_field field = {NULL, json_string_at(entry, "header"),
                                  json_string_at(entry, "format"),
                                  json_string_at(entry, "username")};
    if (json_string_at(entry, "scheme")) {
        field.header = field.header ? field.header : AUTHORIZATION;
        field.format = field.username ? NULL : BEARER_FORMAT;
    } else if (!field.header) {
        field = service ? usual_field(service, domain) : (struct service_field){0};
    }
    field.hosts = domain;
    return field;
}

bool keyring_add_kit_key(struct builder *builder, const char *sandbox, const json_t *block)
{
    const char *service = json_string_at(block, "service");
    const json_t *entries = json_object_get(json_object_get(block, "apiKey"), "inject");
    const struct held *secret = keyring_find(builder->keyring, SECRET_SERVICE, sandbox, service);
    if (!secret)
        secret = keyring_find(builder->keyring, SECRET_SERVICE, NULL, service);
    if (!secret || !json_is_true(json_object_get(block, "in_phase")))
        return true;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        struct service_field field =
            field_of_entry(json_array_get(entries, i), service_find(service));
        if (!add(builder, secret, service_sentinel(service), &field))
            return false;
    }
    return true;
}

bool keyring_add_kit_login(struct builder *builder, const char *sandbox, const json_t *block)
{
    const char *service = json_string_at(block, "service");
    const json_t *terms = json_object_get(block, "oauth");
    if (!oauth_is_managed(terms))
        return true;
    struct oauth *oauth = &new_original(builder->keyring)->oauth;
    if (!oauth_read(terms, service, &builder->keyring->arena, oauth, builder->err))
        return false;
    /* It is held in any phase, so that a login under way outlasts a change of phase. */
    const struct held *login = keyring_hold_login(builder, sandbox, service, oauth);
    if (!json_is_true(json_object_get(block, "in_phase")))
        return true;
    const struct service_field field = {oauth->hosts, AUTHORIZATION, BEARER_FORMAT};
    struct credential *credential = add(builder, login, oauth->access_sentinel, &field);
    if (credential)
        credential->oauth = oauth;
    return credential != NULL;
}
