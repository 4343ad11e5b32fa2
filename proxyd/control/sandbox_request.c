#include "proxyd/control/sandbox_request.h"

#include "common/text.h"
#include "proxyd/control/call.h"

enum {
    NAME_MINIMUM = 2,
    SOURCE_LIMIT = 256,
    LABELS_BYTES_LIMIT = 16384,
};

static bool read_name(const char *name, const struct sandbox_directory *directory,
                      struct sandbox *sandbox, struct error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.";
    struct slice text = slice_of(name);
    if (text.len < NAME_MINIMUM || strspn(name, allowed) != text.len ||
        !slice_to_string(text, sandbox->name, sizeof sandbox->name))
        return FAIL_INVALID(
            err, "'%s' is no sandbox name; use 2 to 63 letters, digits, hyphens and periods",
            SHOWN(text));
    if (strcmp(name, "..") == 0)
        return FAIL_INVALID(err, "'..' is no sandbox name, since URLs lose it; choose another");
    if (strcmp(name, SANDBOX_DEFAULT) == 0)
        return FAIL(err, ERROR_CONFLICT, "sandbox '%s' always exists; choose another name", name);
    if (sandbox_find(directory, name))
        return FAIL(err, ERROR_CONFLICT,
                    "sandbox '%s' already exists; choose another name, or first run `policyctl "
                    "sandbox rm %s`",
                    name, name);
    return true;
}

static bool check_overlap(const struct cidr *source, const struct sandbox *other, struct error *err)
{
    for (size_t i = 0; i < other->sources.count; i++) {
        const struct cidr *theirs = &other->sources.items[i];
        char texts[2][CIDR_TEXT_SIZE];
        if (cidr_contains(source, &theirs->base) || cidr_contains(theirs, &source->base))
            return FAIL(err, ERROR_CONFLICT,
                        "the source %s overlaps %s of sandbox '%s'; give each address once, to one "
                        "sandbox",
                        cidr_format(source, texts[0]), cidr_format(theirs, texts[1]), other->name);
    }
    return true;
}

static bool read_sources(const json_t *lists, const struct sandbox_directory *directory,
                         struct sandbox *sandbox, struct error *err)
{
    json_auto_t *texts = split_at_commas(lists);
    if (json_array_size(texts) > SOURCE_LIMIT)
        return FAIL_INVALID(err, "%zu sources are too many; merge them into at most %d CIDRs",
                            json_array_size(texts), SOURCE_LIMIT);
    sandbox->sources.items = xcalloc(json_array_size(texts), sizeof(struct cidr));
    for (size_t i = 0; i < json_array_size(texts); i++) {
        struct cidr source;
        if (!cidr_parse(json_slice(json_array_get(texts, i)), &source, err))
            return FAIL_PREFIX(err, "--source");
        if (!check_overlap(&source, sandbox, err))
            return false;
        for (size_t other = 0; other < sandbox_count(directory); other++) {
            if (!check_overlap(&source, sandbox_at(directory, other), err))
                return false;
        }
        sandbox->sources.items[sandbox->sources.count++] = source;
    }
    return true;
}

/* `sandbox` already has its sources and its token. */
static bool read_listener(const char *text, struct sandbox *sandbox, struct error *err)
{
    const struct endpoint *listener = &sandbox->listener;
    if (!text)
        return true;
    if (!endpoint_parse(slice_of(text), &sandbox->listener, err))
        return FAIL_PREFIX(err, "--listen");
    sandbox->has_listener = true;
    if (listener->path[0] && sandbox->sources.count)
        return FAIL_INVALID(err, "clients of %s have no address to match; leave out --source",
                            SHOWN(slice_of(text)));
    if (!listener->path[0] && !address_is_loopback(&listener->address) && !sandbox->sources.count &&
        !sandbox->has_token)
        return FAIL_INVALID(
            err, "%s is not on loopback and would be an open proxy; add --source CIDR or --token",
            SHOWN(slice_of(text)));
    return true;
}

static bool read_labels(json_t *labels, struct sandbox *sandbox, struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value) {
        if (!key[0] || !json_is_string(value))
            return FAIL_INVALID(err, "the label '%s' needs a key and a string; write KEY=VALUE",
                                SHOWN(slice_of(key)));
    }
    sandbox->labels = labels ? xcheck(json_dumps(labels, JSON_COMPACT)) : xstrdup("{}");
    return strlen(sandbox->labels) <= LABELS_BYTES_LIMIT ||
           FAIL_INVALID(err, "the labels take over %d bytes; shorten them", LABELS_BYTES_LIMIT);
}

static bool read_token(const char *token, struct sandbox *sandbox, struct error *err)
{
    sandbox->has_token = token != NULL;
    return !token || sandbox_hash_token(slice_of(token), sandbox->token_hash) ||
           FAIL_OPENSSL(err, "cannot hash the token");
}

bool sandbox_read_choice(const char *text, const char *usual, const char *other, bool *value,
                         struct error *err)
{
    if (!text)
        return true;
    *value = strcmp(text, other) == 0;
    return *value || strcmp(text, usual) == 0 ||
           FAIL_INVALID(err, "'%s' is neither %s nor %s; give one of them", SHOWN(slice_of(text)),
                        usual, other);
}

static bool read_profile(const char *text, struct sandbox *sandbox, struct error *err)
{
    return slice_to_string(slice_of(text), sandbox->profile, sizeof sandbox->profile) ||
           FAIL_INVALID(err, "the profile '%s' is too long; `policyctl profile ls` lists them",
                        SHOWN(slice_of(text)));
}

struct sandbox *sandbox_from_request(const struct sandbox_request *request,
                                     const struct sandbox_directory *directory, int64_t now,
                                     struct error *err)
{
    struct sandbox *sandbox = sandbox_new();
    random_uuid(sandbox->uid);
    sandbox->created_at = now;
    if (read_name(request->name, directory, sandbox, err) &&
        sandbox_read_choice(request->phase, "runtime", "install", &sandbox->installing, err) &&
        read_profile(request->profile, sandbox, err) && read_token(request->token, sandbox, err) &&
        read_sources(request->sources, directory, sandbox, err) &&
        read_listener(request->listen, sandbox, err) && read_labels(request->labels, sandbox, err))
        return sandbox;
    sandbox_unref(sandbox);
    return NULL;
}
