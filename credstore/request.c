#include "credstore/request.h"

#include "common/fields.h"
#include "common/random.h"
#include "common/text.h"
#include "credstore/binding.h"
#include "credstore/field_names.h"
#include "credstore/payload.h"
#include "rules/path.h"

#define RANDOM_SLOT "{rand}"
#define DEFAULT_TEMPLATE SECRET_PLACEHOLDER_PREFIX RANDOM_SLOT

enum {
    RANDOM_LENGTH = 16,
    SHORTEST_PLACEHOLDER = 4,
};

static const char *const role_objections[] = {
    [FIELD_ECHOED] = "origins commonly store that field or send it back",
    [FIELD_STRUCTURAL] = "that field frames or routes the request",
    [FIELD_METHOD] = "that field overrides the request's method",
};

void placeholder_generate(struct buf *out, const char *template)
{
    struct slice rest = slice_of(template ? template : DEFAULT_TEMPLATE);
    for (size_t at; (at = slice_find(rest, SLICE(RANDOM_SLOT))) != SIZE_MAX;) {
        char word[RANDOM_LENGTH + 1];
        random_word(word, RANDOM_LENGTH);
        buf_append(out, slice_head(rest, at));
        buf_append_string(out, word);
        rest = slice_skip(rest, at + strlen(RANDOM_SLOT));
    }
    buf_append(out, rest);
}

bool placeholder_fits_template(const char *placeholder, const char *template)
{
    struct slice text = slice_of(placeholder);
    struct slice rest = slice_of(template);
    for (size_t at; (at = slice_find(rest, SLICE(RANDOM_SLOT))) != SIZE_MAX;) {
        if (text.len < at + RANDOM_LENGTH || !slice_starts_with(text, slice_head(rest, at)))
            return false;
        text = slice_skip(text, at + RANDOM_LENGTH);
        rest = slice_skip(rest, at + strlen(RANDOM_SLOT));
    }
    return slice_equal(text, rest);
}

static bool check_env(struct slice env, struct error *err)
{
    if (env.len && !ascii_is_digit(env.ptr[0]) && slice_is_made_of(env, "_"))
        return true;
    struct slice name = slice_head(env, slice_find(env, SLICE("=")));
    return FAIL_INVALID(err,
                        "--env '%s%s' is no variable's name; use letters, digits and "
                        "underscores, not starting with a digit, as in API_KEY",
                        SHOWN(name), name.len < env.len ? "=..." : "");
}

static bool check_placeholder(struct slice template, struct error *err)
{
    AUTO_BUF struct buf sample = {0};
    placeholder_generate(&sample, template.ptr);
    if (!slice_is_made_of(buf_slice(&sample), "!#$%&()*+,-./:;<=>?@[]^_|~"))
        return FAIL_INVALID(err,
                            "--placeholder '%s' holds a space, a quote, a backslash, a stray brace "
                            "or a character that is not ASCII; write it like 'sk-{rand}'",
                            SHOWN(template));
    if (buf_len(&sample) < SHORTEST_PLACEHOLDER)
        return FAIL_INVALID(err,
                            "--placeholder '%s' is so short that requests would hold it by chance; "
                            "give at least %d characters, or add {rand}",
                            SHOWN(template), SHORTEST_PLACEHOLDER);
    return true;
}

static bool check_header(struct slice header, struct error *err)
{
    if (!field_is_token(header))
        return FAIL_INVALID(err,
                            "--header '%s' is no field name; give the name alone, such as "
                            "Authorization, and the shape of its value with --format",
                            SHOWN(header));
    enum field_role role = field_role_of(header);
    return role == FIELD_ORDINARY ||
           FAIL_INVALID(err,
                        "--header %s cannot carry a secret, since %s; name the field that the API "
                        "reads, such as Authorization",
                        SHOWN(header), role_objections[role]);
}

static bool check_format(struct slice format, struct error *err)
{
    size_t slot = slice_find(format, SLICE(FORMAT_SLOT));
    if (slot == SIZE_MAX ||
        slice_find(slice_skip(format, slot + 1), SLICE(FORMAT_SLOT)) != SIZE_MAX)
        return FAIL_INVALID(err,
                            "--format '%s' must hold %%s exactly once, where the value goes; write "
                            "it like 'Bearer %%s'",
                            SHOWN(format));
    if (secret_has_control(format) || slice_trim(format).len != format.len)
        return FAIL_INVALID(err,
                            "--format '%s' holds a control character or outer spaces, which no "
                            "HTTP field can carry; remove them",
                            SHOWN(format));
    return true;
}

static bool check_path(struct slice pattern, struct error *err)
{
    if (regex_is_meant(pattern))
        return FAIL_INVALID(err, "--path takes no regular expression; write it like '/v1/**'");
    return path_pattern_check(pattern, err) || FAIL_PREFIX(err, "--path");
}

static bool check_public_texts(const struct secret_request *request, struct error *err)
{
    const struct {
        const char *flag, *text;
        bool (*check)(struct slice text, struct error *err);
    } texts[] = {
        {"--env", request->terms.env, check_env},
        {"--placeholder", request->terms.placeholder, check_placeholder},
        {"--header", request->terms.header, check_header},
        {"--format", request->terms.format, check_format},
        {"--path", request->terms.path, check_path},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i].text && !(payload_check_public(request, texts[i].flag, texts[i].text, err) &&
                               texts[i].check(slice_of(texts[i].text), err)))
            return false;
    }
    return true;
}

bool secret_request_read_custom(const json_t *json, struct secret_request *request,
                                struct error *err)
{
    struct secret_terms *terms = &request->terms;
    struct payload_members members = {0};
    json_t *hosts = NULL;
    if (!JSON_READ(json, err, PAYLOAD_MEMBERS(&members, terms),
                   {"hosts", JSON_KIND_STRINGS, &hosts}, {"env", JSON_KIND_STRING, &terms->env},
                   {"placeholder", JSON_KIND_STRING, &terms->placeholder},
                   {"header", JSON_KIND_STRING, &terms->header},
                   {"format", JSON_KIND_STRING, &terms->format},
                   {"path", JSON_KIND_STRING, &terms->path},
                   {"allow_cleartext", JSON_KIND_BOOL, &terms->allow_cleartext}) ||
        !payload_read(json, &members, request, err) || !check_public_texts(request, err))
        return false;
    if (terms->format && !terms->header)
        return FAIL_INVALID(err, "--format does not say which field to set; add --header, such as "
                                 "--header Authorization");
    if (members.mode && terms->mode != MODE_SENTINEL && !terms->format)
        return FAIL_INVALID(err,
                            "--mode %s sets a whole field, so it needs its shape; add --header "
                            "and --format, such as --header Authorization --format 'Bearer %%s'",
                            members.mode);
    if (!binding_canonicalise("--host", hosts, &request->hosts, err))
        return false;
    terms->hosts = buf_string(&request->hosts);
    return true;
}
