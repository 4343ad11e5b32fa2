#include "proxyd/control/kit_credentials.h"

#include "common/json.h"
#include "common/text.h"
#include "credstore/binding.h"
#include "credstore/field_names.h"
#include "credstore/secret.h"
#include "credstore/service.h"
#include "proxyd/control/environment.h"
#include "rules/kit/kit.h"

static bool check_domain(const json_t *domain, struct error *err)
{
    struct resource resource;
    if (!domain)
        return true;
    return resource_parse(json_slice(domain), &resource, err) &&
           (resource.kind != RESOURCE_EVERYTHING ||
            FAIL_INVALID(
                err, "the domain '%s' stands for every host; name those that should get the secret",
                json_string_value(domain)));
}

static bool check_entry(const json_t *entry, struct error *err)
{
    struct slice header = slice_of(json_string_at(entry, "header"));
    if (header.len && field_role_of(header) != FIELD_ORDINARY)
        return FAIL_INVALID(
            err,
            "the header %s cannot carry a secret, since it shapes the request or "
            "origins echo it; name the one that the API reads, such as Authorization",
            SHOWN(header));
    return check_domain(json_object_get(entry, "domain"), err);
}

static bool check_block(const json_t *block, struct error *err)
{
    const json_t *key = json_object_get(block, "apiKey");
    const json_t *entries = json_object_get(key, "inject");
    const json_t *oauth = json_object_get(block, "oauth");
    const json_t *hosts = json_object_get(oauth, "resourceHosts");
    if (!environment_check_variable(json_string_at(key, "name"), err))
        return false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (!check_entry(json_array_get(entries, i), err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        if (!check_domain(json_array_get(hosts, i), err))
            return false;
    }
    return check_domain(json_object_get(json_object_get(oauth, "tokenEndpoint"), "host"), err);
}

bool kit_credentials_check(const json_t *kit, struct error *err)
{
    const json_t *blocks = json_object_get(kit, "credentials");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const json_t *block = json_array_get(blocks, i);
        if (!check_block(block, err))
            return FAIL_PREFIX(err, "the credential for %s", json_string_at(block, "service"));
    }
    return true;
}

static bool note_if_missing(sqlite3 *db, const char *sandbox, const json_t *block, json_t *skipped,
                            struct error *err)
{
    const char *service = json_string_at(block, "service");
    int64_t stored = 0;
    if (!db_query_integer(db,
                          "SELECT count(*) FROM secrets"
                          " WHERE kind = ? AND name = ? AND (sandbox IS NULL OR sandbox = ?)",
                          DB_ARGS(db_integer(SECRET_SERVICE), db_text(service), db_text(sandbox)),
                          &stored, err))
        return false;
    if (stored || json_object_get(block, "oauth"))
        return true;
    json_push(skipped, json_string(service));
    return !json_is_true(json_object_get(block, "required")) ||
           FAIL_INVALID(err,
                        "it requires a secret for %s, and none is stored; nothing was changed; "
                        "first run `policyctl secret set %s`",
                        service, service);
}

json_t *kit_credentials_skipped(sqlite3 *db, const char *sandbox, const json_t *kit,
                                struct error *err)
{
    const json_t *blocks = json_object_get(kit, "credentials");
    json_auto_t *skipped = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        if (!note_if_missing(db, sandbox, json_array_get(blocks, i), skipped, err))
            return NULL;
    }
    return json_incref(skipped);
}

struct approvals {
    struct binding any; /* for the key and for logins */
    struct binding logins;
};

static bool add_bound_hosts(sqlite3_stmt *row, void *context, struct error *err)
{
    struct approvals *approved = context;
    bool for_any = sqlite3_column_int(row, 1) == SECRET_BINDING;
    return binding_parse(db_column_text(row, 0), for_any ? &approved->any : &approved->logins, err);
}

static bool find_approved(sqlite3 *db, const char *name, struct approvals *approved,
                          struct error *err)
{
    const struct service *service = service_find(name);
    for (size_t i = 0; service && service->fields[i].hosts; i++) {
        if (!binding_parse(service->fields[i].hosts, &approved->any, err))
            return false;
    }
    return db_query(
        db,
        "SELECT hosts, kind FROM secrets"
        " WHERE kind IN (?, ?) AND name = ? AND hosts <> ''",
        DB_ARGS(db_integer(SECRET_BINDING), db_integer(SECRET_OAUTH_BINDING), db_text(name)),
        add_bound_hosts, approved, err);
}

static bool covers(const struct binding *approved, const struct resource *wanted)
{
    for (size_t i = 0; i < approved->count; i++) {
        if (resource_covers(&approved->resources[i], wanted))
            return true;
    }
    return false;
}

/* Read as a binding, the domain has the ports on which it would get the secret. */
static bool is_approved(const char *domain, bool for_login, const void *context)
{
    const struct approvals *approved = context;
    struct binding wanted = {0};
    struct error ignored; /* what cannot be read is not approved */
    bool covered = binding_parse(domain, &wanted, &ignored) && wanted.count == 1 &&
                   (covers(&approved->any, wanted.resources) ||
                    (for_login && covers(&approved->logins, wanted.resources)));
    binding_free(&wanted);
    return covered;
}

json_t *kit_credentials_exposures(sqlite3 *db, const json_t *kit, struct error *err)
{
    const json_t *blocks = json_object_get(kit, "credentials");
    json_auto_t *sentences = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const json_t *block = json_array_get(blocks, i);
        struct approvals approved = {0};
        bool found = find_approved(db, json_string_at(block, "service"), &approved, err);
        if (found)
            kit_tell_destinations(block, is_approved, &approved, sentences);
        binding_free(&approved.any);
        binding_free(&approved.logins);
        if (!found)
            return NULL;
    }
    return json_incref(sentences);
}
