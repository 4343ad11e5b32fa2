#include "proxyd/control/kit_edit.h"

#include "common/text.h"
#include "proxyd/control/change.h"
#include "proxyd/control/kit_credentials.h"
#include "proxyd/control/kit_store.h"
#include "rules/kit/kit.h"
#include "rules/name.h"
#include "rules/store.h"

enum {
    KIT_NAME_LIMIT = 100,
    KITS_PER_SANDBOX = 64,
};

static struct rule *make_rule(const json_t *part, const char *sandbox, const char *policy,
                              struct error *err)
{
    json_auto_t *definition = xcheck(json_copy((json_t *)part));
    json_object_del(definition, "phase");
    json_put(definition, "sandbox", json_string(sandbox));
    const struct provenance provenance = {
        .source = RULE_KIT, .created_via = CREATED_VIA_PROVISIONED, .policy = policy};
    return rule_from_json(definition, provenance, err);
}

/* A NULL kit has no rules. */
static bool put_rules(struct call *call, const struct sandbox *sandbox, const char *name,
                      const json_t *kit, struct error *err)
{
    const json_t *parts = json_object_get(kit, "rules");
    AUTO_FREE char *policy = xformat("kit:%s", name);
    AUTO_FREE struct rule **rules = xcalloc(json_array_size(parts) + 1, sizeof(struct rule *));
    size_t count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (!kit_applies(kit, part, sandbox->installing ? KIT_INSTALL : KIT_RUNTIME))
            continue;
        rules[count] = make_rule(part, sandbox->name, policy, err);
        ok = rules[count++] != NULL;
    }
    ok = ok && rule_store_replace_policy(call->db, policy, sandbox->name, rules, count,
                                         &call->change->rules, err);
    for (size_t i = 0; i < count; i++)
        rule_unref(rules[i]);
    return ok;
}

static bool check_name(struct slice name, struct error *err)
{
    bool valid = name.len > 0 && name.len <= KIT_NAME_LIMIT;
    for (size_t i = 0; valid && i < name.len; i++)
        valid = name_is_label_byte(ascii_lower(name.ptr[i])) || name.ptr[i] == '.';
    return valid ||
           FAIL_INVALID(err,
                        "'%s' is not a kit's name, which has 1 to %d letters, digits, '-', "
                        "'_' and '.'; rename the file, or use `kit add --name`",
                        SHOWN(name), KIT_NAME_LIMIT);
}

/* The keys of `unsettled`, which may be NULL, name kits that are about to be replaced. */
static bool check_company(json_t *kits, const json_t *unsettled, const char *name,
                          const json_t *kit, struct error *err)
{
    const char *other_name;
    json_t *other;
    if (!json_object_get(kits, name) && json_object_size(kits) >= KITS_PER_SANDBOX)
        return FAIL_INVALID(err, "a sandbox can have %d kits; remove one with `policyctl kit rm`",
                            KITS_PER_SANDBOX);
    json_object_foreach (kits, other_name, other) {
        bool stays = strcmp(other_name, name) != 0 && !json_object_get(unsettled, other_name);
        const char *service = stays ? kit_shared_service(kit, other) : NULL;
        if (service)
            return FAIL(err, ERROR_CONFLICT,
                        "kits '%s' and '%s' both declare a credential for service '%s' in the same "
                        "phase; keep one of them",
                        name, other_name, service);
    }
    return true;
}

static bool pass_gate(const char *name, const json_t *widenings, struct error *err)
{
    size_t count = json_array_size(widenings);
    return count == 0 ||
           FAIL(err, ERROR_CONFLICT,
                "kit '%s' needs approval, since it %s%s; nothing was changed; add --approve to "
                "grant that",
                name, json_string_value(json_array_get(widenings, 0)),
                count > 1 ? ", and more" : "");
}

static bool check_consent(const struct call *call, const char *name, const json_t *kit,
                          const json_t *widenings, enum kit_consent consent, struct error *err)
{
    if (consent != KIT_FOR_A_RUN)
        return consent != KIT_UNAPPROVED || pass_gate(name, widenings, err);
    json_auto_t *exposures = kit_credentials_exposures(call->db, kit, err);
    return exposures && pass_gate(name, exposures, err);
}

/* Its texts are borrowed from the request. */
struct offer {
    const char *name, *descriptor;
};

static json_t *read_offer(const json_t *json, struct offer *offer, struct error *err)
{
    const char *origin = NULL;
    json_t *args = NULL;
    if (!JSON_READ(json, err, {"name", JSON_KIND_STRING, &offer->name, true},
                   {"descriptor", JSON_KIND_STRING, &offer->descriptor, true},
                   {"origin", JSON_KIND_STRING, &origin}, {"args", JSON_KIND_OBJECT, &args})) {
        error_prefix(err, "in a kit");
        return NULL;
    }
    if (!check_name(slice_of(offer->name), err))
        return NULL;
    const struct kit_source source = {slice_of(offer->descriptor), origin ? origin : offer->name,
                                      args};
    json_auto_t *kit = kit_read(&source, err);
    if (!kit || kit_credentials_check(kit, err))
        return json_incref(kit);
    error_prefix(err, "kit '%s'", offer->name);
    return NULL;
}

json_t *kit_edit_exposures(const struct call *call, const json_t *offer, struct error *err)
{
    json_auto_t *kit = read_offer(offer, &(struct offer){0}, err);
    return kit ? kit_credentials_exposures(call->db, kit, err) : NULL;
}

static json_t *list_skipped(const struct call *call, const char *sandbox, const char *name,
                            const json_t *kit, struct error *err)
{
    json_t *skipped = kit_credentials_skipped(call->db, sandbox, kit, err);
    if (!skipped)
        error_prefix(err, "kit '%s'", name);
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const char *service = json_string_value(json_array_get(skipped, i));
        change_warn(call->change,
                    "the optional credential for %s in kit '%s' is skipped until `policyctl secret "
                    "set %s` stores a secret",
                    service, name, service);
    }
    return skipped;
}

/* A kit without credentials is no reason to decrypt every secret again. */
static void reload_credentials(const struct call *call, const json_t *kit)
{
    if (kit_has_credentials(kit))
        change_drop_keyring(call->change);
}

static json_t *add(struct call *call, const struct sandbox *sandbox, const json_t *offer,
                   enum kit_consent consent, const json_t *unsettled, struct error *err)
{
    struct offer offered = {0};
    json_auto_t *kit = read_offer(offer, &offered, err);
    json_auto_t *kits = kit ? kit_store_load(call->db, sandbox->name, err) : NULL;
    const char *name = offered.name;
    if (!kits || !check_company(kits, unsettled, name, kit, err))
        return NULL;
    /* The warnings go to the change, since they name a file that the stored kit outlives. */
    json_array_extend(call->change->warnings, json_object_get(kit, "warnings"));
    json_object_del(kit, "warnings");
    const json_t *before = json_object_get(kits, name);
    json_auto_t *widenings = kit_widenings(before, kit);
    json_auto_t *skipped = list_skipped(call, sandbox->name, name, kit, err);
    if (!skipped || !check_consent(call, name, kit, widenings, consent, err))
        return NULL;
    bool stores = consent != KIT_DRY_RUN && !json_equal(before, kit);
    if (stores) {
        if (!kit_store_put(call->db, sandbox->name, name, offered.descriptor, kit, err) ||
            !put_rules(call, sandbox, name, kit, err))
            return NULL;
        reload_credentials(call, before);
        reload_credentials(call, kit);
    }
    return JSON_PACK("{s:s, s:O, s:O, s:O, s:b, s:b}", "name", name, "kit", kit, "widenings",
                     widenings, "skipped", skipped, "replaced", before != NULL, "stored", stores);
}

json_t *kit_edit_add(struct call *call, const struct sandbox *sandbox, const json_t *offer,
                     enum kit_consent consent, struct error *err)
{
    return add(call, sandbox, offer, consent, NULL, err);
}

json_t *kit_edit_summary(const json_t *addition)
{
    return JSON_PACK("{s:O, s:O, s:O}", "name", json_object_get(addition, "name"), "replaced",
                     json_object_get(addition, "replaced"), "widenings",
                     json_object_get(addition, "widenings"));
}

json_t *kit_edit_add_all(struct call *call, const struct sandbox *sandbox, const json_t *offers,
                         enum kit_consent consent, struct error *err)
{
    json_auto_t *summaries = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(offers); i++) {
        json_auto_t *addition =
            kit_edit_add(call, sandbox, json_array_get(offers, i), consent, err);
        if (!addition)
            return NULL;
        if (json_is_true(json_object_get(addition, "replaced"))) {
            error_set(err, ERROR_INVALID, "two of the kits are named '%s'; rename one's file",
                      json_string_value(json_object_get(addition, "name")));
            return NULL;
        }
        json_push(summaries, kit_edit_summary(addition));
    }
    return json_incref(summaries);
}

json_t *kit_edit_remove(struct call *call, const struct sandbox *sandbox, const char *name,
                        struct error *err)
{
    json_auto_t *kits = kit_store_load(call->db, sandbox->name, err);
    json_t *kit = json_object_get(kits, name);
    if (kits && !kit)
        error_set(err, ERROR_NOT_FOUND,
                  "sandbox '%s' has no kit '%s'; `policyctl sandbox ls` lists its kits",
                  sandbox->name, SHOWN(slice_of(name)));
    reload_credentials(call, kit);
    return kit && kit_store_remove(call->db, sandbox->name, name, err) &&
                   put_rules(call, sandbox, name, NULL, err)
               ? json_incref(kit)
               : NULL;
}

/* Its keys are the offers' names. What is wrong with an offer shows when it is read. */
static json_t *names_of(const json_t *offers, struct error *err)
{
    json_auto_t *names = JSON_PACK("{}");
    for (size_t i = 0; i < json_array_size(offers); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(offers, i), "name"));
        if (name && json_object_get(names, name)) {
            error_set(err, ERROR_INVALID, "two of the kits are named '%s'; rename one",
                      SHOWN(slice_of(name)));
            return NULL;
        }
        if (name)
            json_put(names, name, json_true());
    }
    return json_incref(names);
}

/* Each of `edits` is as kit_edit_add gives it; one for a removal has no `kit`. */
static bool remove_others(struct call *call, const struct sandbox *sandbox, const json_t *wanted,
                          json_t *edits, struct error *err)
{
    json_auto_t *names = kit_store_names(call->db, sandbox->name, err);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (json_object_get(wanted, name))
            continue;
        json_auto_t *kit = kit_edit_remove(call, sandbox, name, err);
        if (!kit)
            return false;
        json_push(edits, JSON_PACK("{s:s, s:b, s:o}", "name", name, "removed", true, "widenings",
                                   kit_widenings(kit, NULL)));
    }
    return names != NULL;
}

static json_t *grant_of(const json_t *edit)
{
    const json_t *kit = json_object_get(edit, "kit");
    return JSON_PACK("{s:O, s:O, s:O*, s:O*}", "kit", json_object_get(edit, "name"), "widenings",
                     json_object_get(edit, "widenings"), "rules", json_object_get(kit, "rules"),
                     "credentials", json_object_get(kit, "credentials"));
}

static bool pass_gate_together(struct call *call, const json_t *edits, struct error *err)
{
    json_auto_t *grants = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(edits); i++) {
        if (json_array_size(json_object_get(json_array_get(edits, i), "widenings")))
            json_push(grants, grant_of(json_array_get(edits, i)));
    }
    if (!json_array_size(grants))
        return true;
    call->particulars = JSON_PACK("{s:O}", "grants", grants);
    return FAIL(err, ERROR_CONFLICT,
                "the kits would widen what the sandbox may do, as 'grants' lists; nothing was "
                "changed; send \"approve\":true to grant that");
}

json_t *kit_edit_replace_all(struct call *call, const struct sandbox *sandbox, const json_t *offers,
                             bool approved, struct error *err)
{
    json_auto_t *edits = JSON_PACK("[]");
    json_auto_t *unsettled = names_of(offers, err);
    if (!unsettled || !remove_others(call, sandbox, unsettled, edits, err))
        return NULL;
    json_auto_t *summaries = xcheck(json_copy(edits));
    for (size_t i = 0; i < json_array_size(offers); i++) {
        json_t *addition =
            add(call, sandbox, json_array_get(offers, i), KIT_APPROVED, unsettled, err);
        if (!addition)
            return NULL;
        json_push(edits, addition);
        json_object_del(unsettled, json_string_value(json_object_get(addition, "name")));
        if (json_is_true(json_object_get(addition, "stored")))
            json_push(summaries, kit_edit_summary(addition));
    }
    return approved || pass_gate_together(call, edits, err) ? json_incref(summaries) : NULL;
}

bool kit_edit_remove_all(struct call *call, const char *sandbox, struct error *err)
{
    json_auto_t *declarations = kit_store_declarations(call->db, sandbox, err);
    if (json_object_size(declarations))
        change_drop_keyring(call->change);
    return declarations && kit_store_remove(call->db, sandbox, NULL, err);
}

bool kit_edit_follow_phase(struct call *call, const struct sandbox *sandbox, struct error *err)
{
    const char *name;
    json_t *kit;
    json_auto_t *kits = kit_store_load(call->db, sandbox->name, err);
    json_object_foreach (kits, name, kit) {
        if (!put_rules(call, sandbox, name, kit, err))
            return false;
        reload_credentials(call, kit);
    }
    return kits != NULL;
}
