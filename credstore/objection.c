#include "credstore/objection.h"

#include "credstore/field_names.h"
#include "rules/path.h"

#define NOT_BOUND "the secret is not bound to this host and port"
#define CLEARTEXT                                                                                  \
    "cleartext HTTP gets a secret only to localhost or a loopback address, or with "               \
    "--allow-cleartext"
#define WRONG_PATH "the secret is not bound to this path"
#define OBSERVED "no rule allows the request, and observe mode adds no secret"
#define SEEKS_TOKEN "a token request keeps the client's own credentials"
#define TRACE_REQUEST "a TRACE request is echoed, so it gets no secret"
#define WRONG_FIELD "the placeholder is in another field than the one that the secret goes in"
#define UNSAFE_FIELD "the placeholder is in a field that origins may store or echo"

/* TRACK is another server's name for it. An override field may hold a list. */
static bool names_trace(struct slice methods)
{
    for (struct slice method; slice_next(&methods, ',', &method);) {
        method = slice_trim(method);
        if (slice_equal_fold(method, SLICE("TRACE")) || slice_equal_fold(method, SLICE("TRACK")))
            return true;
    }
    return false;
}

static bool is_trace(const struct inject_request *request)
{
    for (size_t i = 0; i < request->fields->count; i++) {
        const struct field *field = &request->fields->items[i];
        if (names_trace(field->value) && field_role_of(field->name) == FIELD_METHOD)
            return true;
    }
    return names_trace(request->method);
}

static bool every_reading_matches(struct slice target, struct slice pattern)
{
    if (path_fault(target))
        return false;
    unsigned habits = path_habits(target) | path_habits(pattern);
    struct path path;
    for (unsigned reading = 0; reading <= PATH_EVERY_HABIT; reading++) {
        if (reading & ~habits)
            continue;
        path_read(target, reading, &path);
        if (!path_matches(&path, pattern))
            return false;
    }
    return true;
}

const char *objection_to_request(const struct credential *credential,
                                 const struct inject_request *request)
{
    const struct destination *destination = request->destination;
    bool exposed =
        !request->tls && !credential->allow_cleartext && !host_is_local(&destination->host);
    if (!binding_covers(&credential->binding, destination))
        return exposed && binding_names(&credential->binding, &destination->host) ? CLEARTEXT
                                                                                  : NOT_BOUND;
    if (exposed)
        return CLEARTEXT;
    if (credential->path.len && !every_reading_matches(request->target, credential->path))
        return WRONG_PATH;
    if (request->observed)
        return OBSERVED;
    if (request->seeks_token)
        return SEEKS_TOKEN;
    return is_trace(request) ? TRACE_REQUEST : NULL;
}

const char *objection_to_field(const struct credential *credential, struct slice name)
{
    if (credential->header.len && !slice_equal_fold(credential->header, name))
        return WRONG_FIELD;
    return field_role_of(name) == FIELD_ORDINARY ? NULL : UNSAFE_FIELD;
}
