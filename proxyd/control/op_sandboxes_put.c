/* "sandboxes.put": makes a sandbox equal to a declaration, whether or not it exists. The declared
 * rules are stored as the policy "sandbox:NAME", so rules from elsewhere are left alone. */
#include "proxyd/control/bundle.h"
#include "proxyd/control/change.h"
#include "proxyd/control/kit_edit.h"
#include "proxyd/control/op_sandboxes.h"
#include "proxyd/control/operations.h"
#include "proxyd/control/sandbox_request.h"
#include "proxyd/control/sandbox_store.h"
#include "rules/store.h"

struct declaration {
    struct sandbox_request sandbox;
    json_t *kits, *rules, *denies;
    bool wants_token, approve;
    struct environment_options environment; /* only for the answer */
};

static bool read_declaration(const json_t *json, struct declaration *declared, struct error *err)
{
    struct sandbox_request *sandbox = &declared->sandbox;
    return JSON_READ(json, err, {"name", JSON_KIND_STRING, &sandbox->name, true},
                     {"source", JSON_KIND_STRINGS, &sandbox->sources},
                     {"listen", JSON_KIND_STRING, &sandbox->listen},
                     {"token", JSON_KIND_BOOL, &declared->wants_token},
                     {"phase", JSON_KIND_STRING, &sandbox->phase},
                     {"profile", JSON_KIND_STRING, &sandbox->profile},
                     {"labels", JSON_KIND_OBJECT, &sandbox->labels},
                     {"kits", JSON_KIND_ARRAY, &declared->kits},
                     {"rules", JSON_KIND_ARRAY, &declared->rules},
                     {"deny_network", JSON_KIND_STRINGS, &declared->denies},
                     {"approve", JSON_KIND_BOOL, &declared->approve},
                     {"proxy_address", JSON_KIND_STRING, &declared->environment.proxy_address},
                     {"ca_path", JSON_KIND_STRING, &declared->environment.ca_path}) &&
           environment_check_options(&declared->environment, err);
}

/* What no declaration says stays as it was. */
static void inherit(struct sandbox *sandbox, const struct sandbox *before)
{
    memcpy(sandbox->uid, before->uid, sizeof sandbox->uid);
    sandbox->created_at = before->created_at;
    sandbox->observe = before->observe;
    if (sandbox->has_token && before->has_token)
        memcpy(sandbox->token_hash, before->token_hash, sizeof sandbox->token_hash);
}

static struct sandbox *make_sandbox(const struct call *call, const struct sandbox_request *request,
                                    const struct sandbox *before, struct error *err)
{
    if (before && (before->temporary || strcmp(before->name, SANDBOX_DEFAULT) == 0)) {
        error_set(err, ERROR_CONFLICT, "sandbox '%s' %s; choose another name", before->name,
                  before->temporary ? "belongs to a `policyctl run`" : "is built in");
        return NULL;
    }
    struct sandbox_directory *all = call->current->sandboxes;
    struct sandbox_directory *others =
        before ? sandbox_directory_without(all, before) : sandbox_directory_ref(all);
    struct sandbox *sandbox = sandbox_from_request(request, others, call->now, err);
    if (sandbox && !sandboxes_check_listener(call, others, sandbox, err)) {
        sandbox_unref(sandbox);
        sandbox = NULL;
    }
    sandbox_directory_unref(others);
    if (sandbox && before)
        inherit(sandbox, before);
    return sandbox;
}

static bool is_same(const struct sandbox *a, const struct sandbox *b)
{
    json_auto_t *left = json_loads(a->labels, 0, NULL);
    json_auto_t *right = json_loads(b->labels, 0, NULL);
    return sandbox_same_signs(a, b) && a->installing == b->installing &&
           strcmp(a->profile, b->profile) == 0 && json_equal(left, right);
}

static bool store_sandbox(struct call *call, struct sandbox *sandbox, const struct sandbox *before,
                          struct error *err)
{
    if (!(before ? sandbox_store_update : sandbox_store_add)(call->db, sandbox, err))
        return false;
    struct sandbox_directory *next =
        before ? sandbox_store_load(call->db, err)
               : sandbox_directory_with(call->current->sandboxes, sandbox);
    if (next)
        sandboxes_replace_directory(call->change, next);
    return next != NULL;
}

static struct rule *read_rule(const json_t *given, const char *sandbox, struct error *err)
{
    if (!json_is_object(given) || json_object_get(given, "sandbox")) {
        error_set(err, ERROR_INVALID, "a rule here is an object with no 'sandbox' of its own");
        return NULL;
    }
    json_auto_t *definition = xcheck(json_copy((json_t *)given));
    json_put(definition, "sandbox", json_string(sandbox));
    return rule_from_json(definition, (struct provenance){RULE_LOCAL, CREATED_VIA_PROVISIONED},
                          err);
}

/* A rule that has expired is left out, so that the same request stays good. */
static bool want_rule(const struct call *call, const json_t *given, const char *sandbox,
                      struct rule_changes *wanted, struct error *err)
{
    struct rule *rule = read_rule(given, sandbox, err);
    if (!rule)
        return false;
    if (rule->expires && rule->expires <= call->now)
        change_warn(call->change, "the rule for %s has expired and is left out",
                    rule->resources.items[0]);
    else
        rule_changes_put(wanted, rule);
    if (rule_warning(rule))
        change_warn(call->change, "%s", rule_warning(rule));
    if (!rule->deny && call->current->org)
        change_warn(call->change,
                    "the allow for %s is inactive, since only the organisation policy can allow",
                    rule->resources.items[0]);
    rule_unref(rule);
    return true;
}

static bool store_rules(struct call *call, const struct declaration *declared, struct error *err)
{
    const char *sandbox = declared->sandbox.name;
    AUTO_CHANGES struct rule_changes wanted = {0};
    for (size_t i = 0; i < json_array_size(declared->rules); i++) {
        if (!want_rule(call, json_array_get(declared->rules, i), sandbox, &wanted, err))
            return FAIL_PREFIX(err, "rules[%zu]", i);
    }
    json_auto_t *deny =
        JSON_PACK("{s:s, s:o}", "decision", "deny", "resources", split_at_commas(declared->denies));
    if (json_array_size(declared->denies) && !want_rule(call, deny, sandbox, &wanted, err))
        return FAIL_PREFIX(err, "deny_network");
    AUTO_FREE char *policy = xformat("sandbox:%s", sandbox);
    AUTO_FREE struct rule **rules = xcalloc(wanted.count, sizeof(struct rule *));
    for (size_t i = 0; i < wanted.count; i++)
        rules[i] = wanted.items[i].rule;
    return rule_store_replace_policy(call->db, policy, sandbox, rules, wanted.count,
                                     &call->change->rules, err);
}

/* The kits' rules are left out of the record, which has the kits' widenings. */
static void record(struct call *call, const char *name, const json_t *description, json_t *kits)
{
    const struct rule_changes *changes = &call->change->rules;
    json_t *details = xcheck(json_copy((json_t *)description));
    json_t *added = JSON_PACK("[]");
    json_t *removed = JSON_PACK("[]");
    for (size_t i = 0; i < changes->count; i++) {
        const struct rule_change *item = &changes->items[i];
        if (item->rule->provenance.source != RULE_KIT)
            json_push(item->removed ? removed : added, xcheck(rule_to_definition(item->rule)));
    }
    json_put(details, "kits", json_incref(kits));
    json_put(details, "added", added);
    json_put(details, "removed", removed);
    change_made(call->change, name, name, details);
}

static json_t *apply(struct call *call, const struct declaration *declared, struct sandbox *sandbox,
                     const struct sandbox *before, struct error *err)
{
    bool differs = !before || !is_same(sandbox, before);
    if ((differs && !store_sandbox(call, sandbox, before, err)) ||
        !store_rules(call, declared, err))
        return NULL;
    json_auto_t *kits = kit_edit_replace_all(call, sandbox, declared->kits, declared->approve, err);
    bool moves = before && before->installing != sandbox->installing;
    if (!kits || (moves && !kit_edit_follow_phase(call, sandbox, err)))
        return NULL;
    json_t *answer = sandboxes_describe(call, sandbox, err);
    if (!answer)
        return NULL;
    json_put(answer, "created", json_boolean(!before));
    if (differs || json_array_size(kits) || call->change->rules.count)
        record(call, sandbox->name, answer, kits);
    return answer;
}

/* Adds what a guest needs to the answer. `options` have the token only if it is new. */
static bool equip(const struct call *call, const struct sandbox *sandbox,
                  const struct environment_options *options, json_t *answer, struct error *err)
{
    AUTO_BUF struct buf bundle = {0};
    if (!bundle_build(call->current, &bundle, err))
        return false;
    if (options->token)
        json_put(answer, "token", json_string(options->token));
    sandboxes_advise(call, sandbox, options->token);
    sandboxes_offer_environment(call, sandbox, options, answer);
    json_put(answer, "ca_bundle", json_text(buf_slice(&bundle)));
    return true;
}

json_t *op_sandboxes_put(struct call *call, struct error *err)
{
    struct declaration declared = {0};
    if (!read_declaration(call->request, &declared, err))
        return NULL;
    char token[SANDBOX_TOKEN_LENGTH + 1];
    random_word(token, SANDBOX_TOKEN_LENGTH);
    declared.sandbox.token = declared.wants_token ? token : NULL;
    const struct sandbox *before = sandbox_find(call->current->sandboxes, declared.sandbox.name);
    declared.environment.token = before && before->has_token ? NULL : declared.sandbox.token;
    struct sandbox *sandbox = make_sandbox(call, &declared.sandbox, before, err);
    json_auto_t *answer = sandbox ? apply(call, &declared, sandbox, before, err) : NULL;
    bool ok = answer && equip(call, sandbox, &declared.environment, answer, err);
    sandbox_unref(sandbox);
    explicit_bzero(token, sizeof token);
    return ok ? json_incref(answer) : NULL;
}
