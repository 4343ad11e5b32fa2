#include "credstore/injector.h"

#include "common/base64.h"

/* Per request, so that a guest cannot grow a head by repeating a placeholder. */
#define REPLACEMENT_LIMIT 32

#define TOO_MANY "the request repeats placeholders too often"

bool injector_note(struct injector *injector, const char *name, const char *reason)
{
    struct injection **place = &injector->notes;
    while (*place && (*place)->name != name)
        place = &(*place)->next;
    if (!*place) {
        *place = arena_alloc(injector->request->arena, sizeof **place);
        if (!*place)
            return false;
        **place = (struct injection){.name = name};
    }
    (*place)->injected |= !reason;
    if (!(*place)->reason)
        (*place)->reason = reason;
    return true;
}

bool injector_hide(struct injector *injector, const struct credential *credential,
                   struct slice text)
{
    if (credential->no_scrub || text.len < SECRET_SCRUBBED_LENGTH)
        return true;
    struct hidden_text **place = &injector->outcome->hidden;
    for (; *place; place = &(*place)->next) {
        if (slice_equal((*place)->text, text))
            return true;
    }
    *place = arena_alloc(injector->request->arena, sizeof **place);
    if (*place)
        **place = (struct hidden_text){text};
    return *place != NULL;
}

static void substitute(struct injector *injector, struct slice text, struct slice slot,
                       struct slice value, struct buf *out)
{
    for (size_t at; (at = slice_find(text, slot)) != SIZE_MAX &&
                    ++injector->replacements <= REPLACEMENT_LIMIT;) {
        buf_append(out, slice_head(text, at));
        buf_append(out, value);
        text = slice_skip(text, at + slot.len);
    }
    buf_append(out, text);
}

/* Fills in `basic` if the field is to hold Basic credentials, and otherwise `out`. */
static void compose(struct injector *injector, const struct claim *claim, struct buf *basic,
                    struct buf *out)
{
    const struct credential *credential = claim->candidate->credential;
    const struct slice value = claim->candidate->view.value;
    if (holds_sentinel(claim->carrier.basic, credential)) {
        substitute(injector, claim->carrier.basic, credential->placeholder, value, basic);
    } else if (credential->username.len) {
        buf_append(basic, credential->username);
        buf_append_byte(basic, ':');
        buf_append(basic, value);
    } else if (credential->format.len) {
        substitute(injector, credential->format, SLICE(FORMAT_SLOT), value, out);
    } else {
        substitute(injector, claim->carrier.field->value, credential->placeholder, value, out);
    }
}

static bool fill(struct injector *injector, struct claim *claim)
{
    const struct credential *credential = claim->candidate->credential;
    AUTO_BUF struct buf basic = {.secret = true};
    AUTO_BUF struct buf value = {.secret = true};
    compose(injector, claim, &basic, &value);
    if (injector->replacements > REPLACEMENT_LIMIT)
        return injector_note(injector, credential->name.ptr, TOO_MANY);
    if (buf_len(&basic)) {
        buf_append(&value, BASIC_SCHEME);
        base64_encode(&value, buf_slice(&basic));
    }
    claim->value = buf_slice(&value);
    if (basic.failed || value.failed || !arena_keep(injector->request->arena, &claim->value))
        return false;
    if (claim->carrier.field)
        *claim->carrier.field = (struct field){claim->name, claim->value, .sensitive = true};
    bool scrubbed = buf_len(&basic) && claim->candidate->view.value.len >= SECRET_SCRUBBED_LENGTH;
    return (!scrubbed ||
            injector_hide(injector, credential, slice_skip(claim->value, BASIC_SCHEME.len))) &&
           injector_note(injector, credential->name.ptr, NULL);
}

/* Names are copied, since a request may outlive the keyring. */
bool injector_write_fields(struct injector *injector)
{
    const struct inject_request *request = injector->request;
    for (struct claim *claim = injector->claims; claim; claim = claim->next) {
        if (!fill(injector, claim))
            return false;
    }
    /* From here on the fields move. */
    for (struct claim *claim = injector->claims; claim; claim = claim->next) {
        if (!claim->value.len || !credential_sets_field(claim->candidate->credential))
            continue;
        if (!arena_keep(request->arena, &claim->name) ||
            !fields_set(request->fields, request->arena, claim->name, claim->value))
            return false;
        fields_find(request->fields, claim->name)->sensitive = true;
    }
    return true;
}
