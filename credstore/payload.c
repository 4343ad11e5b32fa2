#include "credstore/payload.h"

#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"

#define DEFAULT_REFRESH (55 * MINUTE)
#define LONGEST_REFRESH (365 * DAY)

enum {
    TEXT_LIMIT = 256,
    TELLING_LENGTH = 8, /* a shorter value may stand in other text by chance */
};

static const char *const mode_names[] = {
    [MODE_ALWAYS] = "always",
    [MODE_SENTINEL] = "sentinel",
    [MODE_STRICT] = "strict",
};

static const char *const source_names[] = {
    [SOURCE_VALUE] = "value",
    [SOURCE_COMMAND] = "command",
    [SOURCE_REFERENCE] = "ref",
    [SOURCE_OAUTH] = "oauth",
};

const char *payload_mode_name(enum secret_mode mode)
{
    return (size_t)mode < COUNT_OF(mode_names) ? mode_names[mode] : "unknown";
}

const char *payload_source_name(enum source_kind source)
{
    return (size_t)source < COUNT_OF(source_names) ? source_names[source] : "unknown";
}

static bool check_value(struct slice value, struct error *err)
{
    if (value.len == 0)
        return FAIL_INVALID(err, "the value is empty; give the credential itself");
    if (value.len > SECRET_VALUE_LIMIT)
        return FAIL_INVALID(err,
                            "the value has %zu bytes, over the limit of %zu; give only the "
                            "credential itself",
                            value.len, SECRET_VALUE_LIMIT);
    if (secret_has_control(value))
        return FAIL_INVALID(err, "the value holds a line break or another control character, which "
                                 "no HTTP field can carry; give it as one line of text");
    return true;
}

static bool check_command(struct slice command, struct error *err)
{
    return (command.len && command.len <= SECRET_VALUE_LIMIT && !slice_has(command, '\0')) ||
           FAIL_INVALID(err, "--command must have 1 to %zu bytes; give one that prints the secret",
                        SECRET_VALUE_LIMIT);
}

/* Whether it has at least that many parts, none of them empty. */
static bool has_parts(struct slice text, char separator, size_t least)
{
    size_t count = 0;
    for (struct slice part; slice_next(&text, separator, &part); count++) {
        if (part.len == 0)
            return false;
    }
    return count >= least;
}

/* arn:PARTITION:secretsmanager:REGION:ACCOUNT:secret:NAME */
static bool is_secrets_manager_arn(struct slice text)
{
    static const char *const fixed[] = {"arn", NULL, "secretsmanager", NULL, NULL, "secret", NULL};
    struct slice part;
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (!slice_next(&text, ':', &part) || part.len == 0 ||
            !(fixed[i] ? slice_equal(part, slice_of(fixed[i]))
                       : slice_is_made_of(part, "/_+=.@-!")))
            return false;
    }
    return !text.ptr;
}

static bool check_reference(struct slice reference, struct error *err)
{
    const struct slice scheme = SLICE("op://");
    bool known = slice_starts_with(reference, scheme)
                     ? has_parts(slice_skip(reference, scheme.len), '/', 3)
                     : is_secrets_manager_arn(reference);
    return (known && reference.len <= SECRET_VALUE_LIMIT && !secret_has_control(reference)) ||
           FAIL_INVALID(err, "--ref is neither op://VAULT/ITEM/FIELD nor "
                             "arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME; for another "
                             "vault, use --command");
}

static bool read_source(const json_t *json, struct secret_request *request, struct error *err)
{
    static bool (*const checks[])(struct slice text, struct error * err) = {
        [SOURCE_VALUE] = check_value,
        [SOURCE_COMMAND] = check_command,
        [SOURCE_REFERENCE] = check_reference,
    };
    /* By its length, so that a NUL is refused rather than taken for the end. */
    struct slice given = {0};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct slice text = json_slice(json_object_get(json, source_names[i]));
        if (!text.ptr)
            continue;
        if (given.ptr)
            return FAIL_INVALID(err, "a secret has one source; give only one of a value, "
                                     "--command and --ref");
        given = text;
        request->terms.source = (enum source_kind)i;
    }
    if (slice_starts_with(given, TEXT_BYTE_ORDER_MARK))
        given = slice_skip(given, TEXT_BYTE_ORDER_MARK.len);
    request->payload = slice_trim(given);
    return checks[request->terms.source](request->payload, err);
}

static bool read_refresh(const char *text, struct secret_terms *terms, struct error *err)
{
    if (terms->source == SOURCE_VALUE)
        return !text || FAIL_INVALID(err, "--refresh goes only with --command or --ref, since a "
                                          "stored value never changes");
    terms->refresh = DEFAULT_REFRESH;
    if (text && !duration_parse(slice_of(text), &terms->refresh, err))
        return FAIL_PREFIX(err, "--refresh");
    return terms->refresh <= LONGEST_REFRESH ||
           FAIL_INVALID(err, "--refresh '%s' is over a year; shorten it", SHOWN(slice_of(text)));
}

static bool read_mode(const char *text, enum secret_mode *mode, struct error *err)
{
    for (size_t i = 0; text && i < COUNT_OF(mode_names); i++) {
        *mode = (enum secret_mode)i;
        if (strcmp(text, mode_names[i]) == 0)
            return true;
    }
    return !text || FAIL_INVALID(err, "--mode takes always, sentinel or strict, not '%s'",
                                 SHOWN(slice_of(text)));
}

bool payload_read(const json_t *json, const struct payload_members *members,
                  struct secret_request *request, struct error *err)
{
    return read_source(json, request, err) &&
           payload_check_public(request, "--refresh", members->refresh, err) &&
           payload_check_public(request, "--mode", members->mode, err) &&
           read_refresh(members->refresh, &request->terms, err) &&
           read_mode(members->mode, &request->terms.mode, err);
}

bool payload_check_public(const struct secret_request *request, const char *flag, const char *text,
                          struct error *err)
{
    struct slice shown = slice_of(text), value = request->payload;
    if (request->terms.source == SOURCE_VALUE &&
        (slice_equal(shown, value) ||
         (value.len >= TELLING_LENGTH && slice_find(shown, value) != SIZE_MAX)))
        return FAIL_INVALID(err,
                            "%s holds the secret's value, and is shown in listings; take the "
                            "value out of it",
                            flag);
    return shown.len <= TEXT_LIMIT ||
           FAIL_INVALID(err, "%s has %zu bytes, over the limit of %d; shorten it", flag, shown.len,
                        TEXT_LIMIT);
}
