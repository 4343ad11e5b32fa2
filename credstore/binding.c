#include "credstore/binding.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/text.h"
#include "credstore/secret.h"

enum {
    TLS_PORT = 443,
    CLEARTEXT_PORT = 80,
    RESOURCE_LIMIT = 256,
};

static bool refuse_unlisted(const char *label, struct slice typed, struct error *err)
{
    return FAIL_INVALID(err,
                        "%s '%s' does not show which hosts would get the secret; name them, "
                        "or use a pattern such as *.example.com",
                        label, SHOWN(typed));
}

static bool add_canonical(const char *label, json_t *seen, struct slice typed, struct buf *out,
                          struct error *err)
{
    struct resource resource;
    char text[RESOURCE_TEXT_SIZE];
    if (slice_find(typed, SLICE("://")) != SIZE_MAX)
        return FAIL_INVALID(err,
                            "%s was given a URL; give only its host, and its port if that "
                            "is not 443, as in api.example.com:8443",
                            label);
    /* The grammar's own advice for a bare star is `**`, which is refused here too. */
    bool is_star = slice_equal(typed, SLICE("*"));
    if (!is_star && !resource_parse(typed, &resource, err))
        return FAIL_PREFIX(err, "%s", label);
    if (!is_star && (resource.kind == RESOURCE_REGEX || resource.kind == RESOURCE_GEO))
        return refuse_unlisted(label, typed, err);
    if (is_star || resource.kind == RESOURCE_EVERYTHING)
        return FAIL_INVALID(err,
                            "%s '%s' would send the secret to every host; name the hosts "
                            "that should get it",
                            label, SHOWN(typed));
    if (json_object_get(seen, resource_format(&resource, text)))
        return true;
    if (json_object_size(seen) == RESOURCE_LIMIT)
        return FAIL_INVALID(err,
                            "a secret takes at most %d hosts; use a pattern such as "
                            "*.example.com",
                            RESOURCE_LIMIT);
    if (json_object_size(seen))
        buf_append_byte(out, HOST_SEPARATOR);
    buf_append_string(out, text);
    json_object_set_new(seen, text, json_true());
    return true;
}

bool binding_canonicalise(const char *label, const json_t *hosts, struct buf *out,
                          struct error *err)
{
    json_auto_t *seen = xcheck(json_object());
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        struct slice rest = json_slice(json_array_get(hosts, i));
        for (struct slice typed; slice_next(&rest, ',', &typed);) {
            if (!add_canonical(label, seen, slice_trim(typed), out, err))
                return false;
        }
    }
    return json_object_size(seen) > 0 ||
           FAIL_INVALID(err, "a secret needs a host to go to; give %s, such as api.example.com",
                        label);
}

void binding_list(const char *hosts, json_t *list)
{
    struct slice rest = slice_of(hosts);
    for (struct slice host; slice_next(&rest, HOST_SEPARATOR, &host);)
        json_array_append_new(list, json_text(host));
}

static void add(struct binding *binding, const struct resource *resource)
{
    binding->resources = xgrow(binding->resources, binding->count, sizeof *resource);
    binding->resources[binding->count++] = *resource;
}

static bool parse(const char *hosts, bool cleartext, struct binding *binding, struct error *err)
{
    struct slice rest = slice_of(hosts);
    for (struct slice text; slice_next(&rest, HOST_SEPARATOR, &text);) {
        struct resource resource;
        if (!resource_parse(text, &resource, err))
            return false;
        bool takes_default = !resource.has_port && !resource_is_localhost(&resource);
        if (takes_default)
            resource.first_port = resource.last_port = TLS_PORT;
        add(binding, &resource);
        if (takes_default && cleartext) {
            resource.first_port = resource.last_port = CLEARTEXT_PORT;
            add(binding, &resource);
        }
    }
    return true;
}

bool binding_parse(const char *hosts, struct binding *binding, struct error *err)
{
    return parse(hosts, false, binding, err);
}

bool binding_parse_cleartext(const char *hosts, struct binding *binding, struct error *err)
{
    return parse(hosts, true, binding, err);
}

void binding_free(struct binding *binding)
{
    free(binding->resources);
}

bool binding_covers(const struct binding *binding, const struct destination *destination)
{
    for (size_t i = 0; i < binding->count; i++) {
        if (resource_matches(&binding->resources[i], destination))
            return true;
    }
    return false;
}

bool binding_names(const struct binding *binding, const struct host *host)
{
    for (size_t i = 0; i < binding->count; i++) {
        if (resource_matches_host(&binding->resources[i], host))
            return true;
    }
    return false;
}
