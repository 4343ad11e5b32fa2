/* The operations on services' keys and registries' logins, and on where the keys may go. */
#include <strings.h>

#include "common/text.h"
#include "credstore/approved.h"
#include "credstore/service.h"
#include "credstore/store.h"
#include "proxyd/control/change.h"
#include "proxyd/control/kit_store.h"
#include "proxyd/control/op_secrets.h"
#include "proxyd/control/operations.h"

#define IF_MEANT "If a kit does call it so, add the kit first, or use `secret set --force`"

/* Few services' names are this long and hold a digit, while nearly every key does. */
#define KEY_LIKE_LENGTH 20

/* The built-in service that has this name in another case, or as a variable. */
static const struct service *service_meant(const char *name)
{
    for (size_t i = 0; i < service_count(); i++) {
        const struct service *service = service_at(i);
        bool meant = strcasecmp(name, service->name) == 0;
        for (const char *const *variable = service->variables; *variable; variable++)
            meant = meant || strcasecmp(name, *variable) == 0;
        if (meant)
            return service;
    }
    return NULL;
}

/* For a name that is neither built in nor a kit's. A kit may define it later. */
static bool check_unknown_service(const struct call *call, const char *name, struct error *err)
{
    const struct service *meant = service_meant(name);
    if (meant)
        return FAIL_INVALID(err, "there is no service '%s'; did you mean '%s'? " IF_MEANT, name,
                            meant->name);
    if (strlen(name) >= KEY_LIKE_LENGTH && strpbrk(name, "0123456789"))
        return FAIL_INVALID(err, "SERVICE looks like a key, so it is not shown; name the service, "
                                 "as in anthropic. " IF_MEANT);
    struct text_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < service_count(); i++)
        text_suggest(&suggestion, service_at(i)->name);
    if (suggestion.nearest)
        change_warn(call->change, "'%s' is not built in and no kit defines it; did you mean '%s'?",
                    name, suggestion.nearest);
    else
        change_warn(call->change,
                    "'%s' is not built in and no kit defines it yet; for an API that no kit "
                    "covers, use `policyctl secret set-custom`",
                    name);
    return true;
}

/* The kits that declare the service, once its name has been found fit to keep. */
static json_t *check_service(const struct call *call, const char *name, struct error *err)
{
    json_auto_t *kits =
        secret_service_name_check(name, err) ? kit_store_service_uses(call->db, name, err) : NULL;
    bool ok = kits && (service_find(name) || json_array_size(kits) ||
                       check_unknown_service(call, name, err));
    return ok ? json_incref(kits) : NULL;
}

static json_t *kits_in_scope(const json_t *kits, const char *sandbox)
{
    json_t *kept = xcheck(json_array());
    for (size_t i = 0; i < json_array_size(kits); i++) {
        json_t *kit = json_array_get(kits, i);
        if (!sandbox || slice_equal(json_slice(json_object_get(kit, "sandbox")), slice_of(sandbox)))
            json_array_append(kept, kit);
    }
    return kept;
}

/* Bindings outlive a key, so a new one goes to them too. */
static bool add_bound_hosts(sqlite3 *db, const char *service, json_t *secret, struct error *err)
{
    const struct secret_filter filter = {.name = service, .kinds = SECRET_KIND_BIT(SECRET_BINDING)};
    json_auto_t *rows = secret_store_list(db, &filter, err);
    if (json_array_size(rows) && service_find(service))
        json_array_extend(json_object_get(secret, "hosts"),
                          json_object_get(json_array_get(rows, 0), "hosts"));
    return rows != NULL;
}

static json_t *set_service(struct call *call, const struct secret_request *asked, struct error *err)
{
    const struct secret_terms *terms = &asked->terms;
    json_auto_t *kits = asked->force ? kit_store_service_uses(call->db, terms->name, err)
                                     : check_service(call, terms->name, err);
    json_auto_t *secret = kits ? secrets_put(call, asked, err) : NULL;
    if (!secret || !add_bound_hosts(call->db, terms->name, secret, err))
        return NULL;
    json_put(secret, "kits", kits_in_scope(kits, terms->sandbox));
    return json_incref(secret);
}

static json_t *set_named(struct call *call, const struct secret_request *asked, struct error *err)
{
    const struct secret_terms *terms = &asked->terms;
    if (!call_check_scope(call, terms->sandbox, err))
        return NULL;
    json_t *secret = terms->kind == SECRET_REGISTRY ? secrets_put(call, asked, err)
                                                    : set_service(call, asked, err);
    /* A kit brings its own hosts, and its own rules. */
    if (secret && !json_array_size(json_object_get(secret, "kits")))
        secrets_note_if_unreachable(call, terms, secret);
    return secret;
}

json_t *op_secrets_set(struct call *call, struct error *err)
{
    struct secret_request asked = {0};
    json_t *secret =
        secret_request_read_named(call->request, &asked, err) ? set_named(call, &asked, err) : NULL;
    buf_free(&asked.hosts);
    return secret;
}

/* Importing */

struct import {
    const char *sandbox;
    bool force, dry_run;
    json_t *stored; /* [SECRET] */
};

/* A shell that has run `sandbox env` holds these where the keys were. */
static bool find_sentinel(sqlite3 *db, struct slice value, bool *found, struct error *err)
{
    json_auto_t *secrets = secret_store_list(db, &(struct secret_filter){0}, err);
    *found = slice_starts_with(value, SLICE(SECRET_PLACEHOLDER_PREFIX));
    for (size_t i = 0; i < service_count(); i++)
        *found = *found || slice_equal(value, slice_of(service_at(i)->sentinel));
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *placeholder = json_object_get(json_array_get(secrets, i), "placeholder");
        *found = *found || slice_equal(value, json_slice(placeholder));
    }
    return secrets != NULL;
}

/* Returns the outcome's name. */
static const char *import_key(struct call *call, const struct import *import, const char *service,
                              json_t *value, struct error *err)
{
    json_auto_t *request = JSON_PACK("{s:s, s:O, s:s*}", "service", service, "value", value,
                                     "sandbox", import->sandbox);
    struct secret_request asked = {0};
    bool is_sentinel = false, stored = false;
    if (!secret_request_read_named(request, &asked, err) ||
        !find_sentinel(call->db, asked.payload, &is_sentinel, err) ||
        !secret_store_has(call->db, &asked.terms, &stored, err))
        return NULL;
    if (is_sentinel)
        return "sentinel";
    if (stored && !import->force)
        return "kept";
    secrets_warn_of_value(call, &asked);
    if (!import->dry_run) {
        json_t *secret = secret_store_put(call->db, call->control->home, &asked, call->now, err);
        if (!secret)
            return NULL;
        json_push(import->stored, secret);
    }
    return stored ? "replaced" : "imported";
}

json_t *op_secrets_import(struct call *call, struct error *err)
{
    json_auto_t *stored = xcheck(json_array());
    json_auto_t *outcomes = xcheck(json_array());
    struct import import = {.stored = stored};
    json_t *values = NULL, *value;
    const char *service;
    if (!JSON_READ(call->request, err, {"values", JSON_KIND_OBJECT, &values, true},
                   {"sandbox", JSON_KIND_STRING, &import.sandbox},
                   {"force", JSON_KIND_BOOL, &import.force},
                   {"dry_run", JSON_KIND_BOOL, &import.dry_run}) ||
        !call_check_scope(call, import.sandbox, err))
        return NULL;
    json_object_foreach (values, service, value) {
        json_auto_t *kits = check_service(call, service, err);
        if (!kits)
            return NULL;
        const char *outcome = import_key(call, &import, service, value, err);
        if (!outcome) {
            error_prefix(err, "nothing was imported: the key of %s", service);
            return NULL;
        }
        json_push(outcomes, JSON_PACK("{s:s, s:s}", "service", service, "outcome", outcome));
    }
    if (json_array_size(stored)) {
        change_drop_keyring(call->change);
        change_made(call->change, NULL, import.sandbox, JSON_PACK("{s:O}", "imported", stored));
    }
    return JSON_PACK("{s:O, s:b}", "services", outcomes, "dry_run", import.dry_run);
}

/* Binding */

static bool binding_changed(const json_t *binding)
{
    return json_array_size(json_object_get(binding, "added")) ||
           json_array_size(json_object_get(binding, "oauth_added")) ||
           json_array_size(json_object_get(binding, "removed"));
}

json_t *op_secrets_bind(struct call *call, struct error *err)
{
    const char *service = NULL;
    json_t *domains = NULL;
    bool undo = false;
    if (!JSON_READ(call->request, err, {"service", JSON_KIND_STRING, &service, true},
                   {"domains", JSON_KIND_STRINGS, &domains}, {"remove", JSON_KIND_BOOL, &undo}))
        return NULL;
    json_auto_t *kits = undo ? NULL : check_service(call, service, err);
    if (!undo && !kits)
        return NULL;
    json_t *binding =
        approved_edit(call->db, call->control->home, service, undo ? APPROVED_REMOVE : APPROVED_ADD,
                      domains, NULL, call->now, err);
    if (binding && binding_changed(binding)) {
        change_drop_keyring(call->change);
        change_made(call->change, service, NULL, xcheck(json_deep_copy(binding)));
    }
    return binding;
}

static json_t *import_binding(struct call *call, const char *service, json_t *lists, bool dry_run,
                              struct error *err)
{
    json_t *domains = NULL, *oauth_domains = NULL;
    if (!JSON_READ(lists, err, {"domains", JSON_KIND_STRINGS, &domains},
                   {"oauth_domains", JSON_KIND_STRINGS, &oauth_domains}))
        return NULL;
    return approved_edit(call->db, call->control->home, service,
                         dry_run ? APPROVED_PREVIEW : APPROVED_ADD, domains, oauth_domains,
                         call->now, err);
}

json_t *op_secrets_import_bindings(struct call *call, struct error *err)
{
    json_auto_t *bindings = xcheck(json_array());
    json_t *asked = NULL, *lists;
    const char *service;
    bool dry_run = false, changed = false;
    if (!JSON_READ(call->request, err, {"bindings", JSON_KIND_OBJECT, &asked, true},
                   {"dry_run", JSON_KIND_BOOL, &dry_run}))
        return NULL;
    json_object_foreach (asked, service, lists) {
        json_auto_t *kits = check_service(call, service, err);
        if (!kits)
            return NULL;
        json_t *binding = import_binding(call, service, lists, dry_run, err);
        if (!binding) {
            error_prefix(err, "nothing was imported: the bindings of %s", service);
            return NULL;
        }
        changed = changed || binding_changed(binding);
        json_push(bindings, binding);
    }
    if (changed && !dry_run) {
        change_drop_keyring(call->change);
        change_made(call->change, NULL, NULL, JSON_PACK("{s:O}", "bindings", bindings));
    }
    return JSON_PACK("{s:O, s:b}", "bindings", bindings, "dry_run", dry_run);
}
