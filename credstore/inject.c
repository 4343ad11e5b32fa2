/* First each field that holds a sentinel is given to one secret. Then the secrets that set whole
 * fields take those that are left. Only then are the values read and the fields written. */
#include "credstore/inject.h"

#include "common/base64.h"
#include "credstore/field_names.h"
#include "credstore/injector.h"
#include "credstore/oauth.h"

#define IN_TARGET "the placeholder is in the URL, which is never rewritten"
#define NO_LOGIN "nobody has logged in to the service from this sandbox"
#define NO_SECRET "no stored secret with this sentinel is bound to this host and port"
#define FOREIGN "the secret's mode is strict, and the request brings another credential"

static bool is_bound(const struct credential *credential, const struct destination *destination)
{
    return binding_covers(&credential->binding, destination) ||
           (credential->oauth && binding_covers(&credential->oauth->token_host, destination));
}

bool inject_is_bound(const struct keyring *keyring, const char *sandbox,
                     const struct destination *destination)
{
    const struct credential *credentials = keyring_credentials(keyring, sandbox);
    for (const struct credential *each = credentials; each; each = each->next) {
        if (is_bound(each, destination))
            return true;
    }
    return false;
}

static bool carries(const struct carrier *carrier, const struct credential *credential)
{
    return holds_sentinel(carrier->field->value, credential) ||
           holds_sentinel(carrier->basic, credential);
}

static bool gather_candidates(struct injector *injector)
{
    const struct inject_request *request = injector->request;
    struct candidate **end = &injector->candidates;
    for (const struct credential *each = injector->credentials; each; each = each->next) {
        if (!is_bound(each, request->destination))
            continue;
        struct candidate *candidate = *end = arena_alloc(request->arena, sizeof *candidate);
        if (!candidate)
            return false;
        *candidate = (struct candidate){each, objection_to_request(each, request)};
        struct supply_view *view = &candidate->view;
        candidate->state =
            supply_read(each->supply, request->since, request->now, request->arena, view);
        if (candidate->state == SUPPLY_NO_MEMORY || !injector_hide(injector, each, view->value) ||
            !injector_hide(injector, each, view->previous) ||
            !injector_hide(injector, each, view->renewer))
            return false;
        if (!candidate->objection && candidate->state == SUPPLY_EMPTY)
            candidate->objection = NO_LOGIN;
        end = &candidate->next;
    }
    return true;
}

static struct claim *find_claim(const struct injector *injector, struct slice name)
{
    struct claim *claim = injector->claims;
    while (claim && !slice_equal_fold(claim->name, name))
        claim = claim->next;
    return claim;
}

static bool add_claim(struct injector *injector, struct candidate *candidate, struct slice name,
                      struct carrier carrier)
{
    struct arena *arena = injector->request->arena;
    struct claim *claim = arena_alloc(arena, sizeof *claim);
    if (!claim || (carrier.basic.len && !arena_keep(arena, &carrier.basic)))
        return false;
    *claim = (struct claim){candidate, name, carrier};
    *injector->claims_end = claim;
    injector->claims_end = &claim->next;
    return true;
}

static const char *objection_to(const struct injector *injector, const struct candidate *candidate,
                                struct slice name)
{
    const char *objection = candidate->objection ? candidate->objection
                                                 : objection_to_field(candidate->credential, name);
    const struct claim *claim = objection ? NULL : find_claim(injector, name);
    return claim && claim->candidate != candidate ? FIELD_TAKEN : objection;
}

/* Whether its placeholder is a candidate's, or a part of one that the field holds. */
static bool is_candidate_sentinel(const struct injector *injector, const struct carrier *carrier,
                                  const struct credential *credential)
{
    for (const struct candidate *each = injector->candidates; each; each = each->next) {
        if (holds_sentinel(each->credential->placeholder, credential) &&
            carries(carrier, each->credential))
            return true;
    }
    return false;
}

/* Many services have one sentinel, so there it stands in for the name. */
static bool note_unbound(struct injector *injector, const struct carrier *carrier)
{
    bool noted_shared = false;
    for (const struct credential *each = injector->credentials; each; each = each->next) {
        if (!carries(carrier, each) || is_candidate_sentinel(injector, carrier, each))
            continue;
        bool shared = slice_equal(each->placeholder, SLICE(SECRET_SHARED_SENTINEL)) &&
                      !binding_names(&each->binding, &injector->request->destination->host);
        if (!shared &&
            !injector_note(injector, each->name.ptr, objection_to_request(each, injector->request)))
            return false;
        noted_shared |= shared;
    }
    return !noted_shared || injector_note(injector, SECRET_SHARED_SENTINEL, NO_SECRET);
}

/* The longest sentinel wins, since one may hold another, as "sk-proxy-managed" does. */
static struct candidate *find_winner(const struct injector *injector, const struct carrier *carrier)
{
    struct candidate *winner = NULL;
    for (struct candidate *each = injector->candidates; each; each = each->next) {
        const struct slice placeholder = each->credential->placeholder;
        bool better = !winner || (placeholder.len > winner->credential->placeholder.len &&
                                  holds_sentinel(placeholder, winner->credential));
        if (better && carries(carrier, each->credential) &&
            !objection_to(injector, each, carrier->field->name))
            winner = each;
    }
    return winner;
}

static bool award(struct injector *injector, const struct carrier *carrier)
{
    struct candidate *winner = find_winner(injector, carrier);
    for (struct candidate *each = injector->candidates; each; each = each->next) {
        /* A secret with the winner's placeholder, or a part of it, is merely hidden by it. */
        if (!carries(carrier, each->credential) ||
            (winner && holds_sentinel(winner->credential->placeholder, each->credential)))
            continue;
        const char *objection = objection_to(injector, each, carrier->field->name);
        if (!injector_note(injector, each->credential->name.ptr,
                           objection ? objection : FIELD_TAKEN))
            return false;
    }
    if (winner)
        winner->answered = true;
    return note_unbound(injector, carrier) &&
           (!winner || add_claim(injector, winner, carrier->field->name, *carrier));
}

static bool visit_field(struct injector *injector, struct field *field)
{
    struct carrier carrier = {field};
    if (!slice_equal_fold(slice_head(field->value, BASIC_SCHEME.len), BASIC_SCHEME))
        return award(injector, &carrier);
    AUTO_BUF struct buf decoded = {.secret = true};
    if (base64_decode(&decoded, slice_trim(slice_skip(field->value, BASIC_SCHEME.len))))
        carrier.basic = buf_slice(&decoded);
    return !decoded.failed && award(injector, &carrier);
}

static bool visit_target(struct injector *injector)
{
    for (const struct candidate *each = injector->candidates; each; each = each->next) {
        if (holds_sentinel(injector->request->target, each->credential) &&
            !injector_note(injector, each->credential->name.ptr, IN_TARGET))
            return false;
    }
    return true;
}

/* Whether the request brings a sentinel of the same service, so that it has chosen between the API
 * key and OAuth, or between two of the service's fields. */
static bool is_service_answered(const struct injector *injector,
                                const struct credential *credential)
{
    for (const struct candidate *each = injector->candidates; each; each = each->next) {
        if (each->credential->kind != credential->kind && each->answered &&
            slice_equal(each->credential->name, credential->name))
            return true;
    }
    return false;
}

static bool is_key_claimed(const struct injector *injector, const struct credential *credential)
{
    for (const struct claim *claim = injector->claims; claim; claim = claim->next) {
        if (slice_equal(claim->candidate->credential->name, credential->name))
            return true;
    }
    return false;
}

static bool has_bearer(const struct fields *fields, struct slice name)
{
    const struct slice scheme = SLICE("Bearer ");
    const struct field *field = fields_find(fields, name);
    return field && slice_equal_fold(slice_head(field->value, scheme.len), scheme);
}

static bool sets_unasked(const struct injector *injector, const struct candidate *candidate)
{
    const struct credential *credential = candidate->credential;
    if (candidate->objection || !credential_sets_field(credential) ||
        credential->mode == MODE_SENTINEL || find_claim(injector, credential->header) ||
        is_service_answered(injector, credential))
        return false;
    if (credential->kind == SECRET_OAUTH)
        return !is_key_claimed(injector, credential);
    return credential->kind != SECRET_REGISTRY ||
           !has_bearer(injector->request->fields, credential->header);
}

static bool claim_whole_fields(struct injector *injector)
{
    for (struct candidate *each = injector->candidates; each; each = each->next) {
        if (sets_unasked(injector, each) &&
            !add_claim(injector, each, each->credential->header, (struct carrier){0}))
            return false;
    }
    return true;
}

static bool is_claimed(const struct injector *injector, const struct field *field)
{
    const struct claim *claim = injector->claims;
    while (claim && claim->carrier.field != field)
        claim = claim->next;
    return claim != NULL;
}

/* After any scheme. */
static bool is_only_sentinel(struct slice value, const struct credential *credential)
{
    struct slice scheme;
    struct slice rest;
    return slice_equal(slice_cut(value, ' ', &scheme, &rest) ? rest : value,
                       credential->placeholder);
}

/* Origins take a credential in Authorization as well as in the secret's own field. */
static bool brings_foreign(const struct injector *injector, const struct credential *credential)
{
    const struct fields *fields = injector->request->fields;
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        bool authenticates = slice_equal_fold(field->name, SLICE("authorization")) ||
                             field_names_collide(field->name, credential->header);
        if (authenticates && field->value.len && !is_claimed(injector, field) &&
            !is_only_sentinel(field->value, credential))
            return true;
    }
    return false;
}

static enum inject_status blame(struct injector *injector, const struct candidate *candidate,
                                enum inject_status status, const char *reason)
{
    injector->outcome->culprit = candidate->credential;
    injector->outcome->failure = reason;
    return injector_note(injector, candidate->credential->name.ptr, reason) ? status
                                                                            : INJECT_NO_MEMORY;
}

static enum inject_status check_claims(struct injector *injector)
{
    for (const struct candidate *each = injector->candidates; each; each = each->next) {
        if (each->credential->mode == MODE_STRICT && !each->objection &&
            brings_foreign(injector, each->credential))
            return blame(injector, each, INJECT_REFUSED, FOREIGN);
    }
    for (const struct claim *claim = injector->claims; claim; claim = claim->next) {
        const struct candidate *candidate = claim->candidate;
        if (candidate->state == SUPPLY_FAILED)
            return blame(injector, candidate, INJECT_FAILED, candidate->view.failure);
        if (candidate->state == SUPPLY_DUE)
            return blame(injector, candidate, INJECT_DUE, "its value had not been fetched yet");
    }
    return INJECT_DONE;
}

static struct injection *injected_first(struct injection *notes)
{
    struct injection *injected = NULL;
    struct injection *others = NULL;
    struct injection **injected_end = &injected;
    struct injection **others_end = &others;
    for (struct injection *each = notes; each; each = each->next) {
        struct injection ***end = each->injected ? &injected_end : &others_end;
        **end = each;
        *end = &each->next;
    }
    *others_end = NULL;
    *injected_end = others;
    return injected;
}

static enum inject_status run(struct injector *injector)
{
    struct fields *fields = injector->request->fields;
    if (!gather_candidates(injector))
        return INJECT_NO_MEMORY;
    for (size_t i = 0; i < fields->count; i++) {
        if (!visit_field(injector, &fields->items[i]))
            return INJECT_NO_MEMORY;
    }
    if (!visit_target(injector) || !claim_whole_fields(injector))
        return INJECT_NO_MEMORY;
    enum inject_status status = check_claims(injector);
    return status == INJECT_DONE && !injector_write_fields(injector) ? INJECT_NO_MEMORY : status;
}

enum inject_status inject(const struct keyring *keyring, const struct inject_request *request,
                          struct inject_outcome *outcome)
{
    struct injector injector = {request, outcome, keyring_credentials(keyring, request->sandbox)};
    injector.claims_end = &injector.claims;
    *outcome = (struct inject_outcome){0};
    if (!injector.credentials)
        return INJECT_DONE;
    enum inject_status status = run(&injector);
    if (injector.notes)
        outcome->noted = *injected_first(injector.notes);
    return status;
}
