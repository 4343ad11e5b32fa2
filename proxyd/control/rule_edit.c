#include "proxyd/control/rule_edit.h"

#include "authorizer/snapshot.h"
#include "common/text.h"
#include "proxyd/control/change.h"
#include "proxyd/control/renewal.h"

static json_t *with_lists_split(const json_t *definition)
{
    static const char *const keys[] = {"resources", "except", "protocols", "methods"};
    json_t *copy = xcheck(json_copy((json_t *)definition));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *list = json_object_get(copy, keys[i]);
        if (json_is_array(list))
            json_put(copy, keys[i], split_at_commas(list));
    }
    return copy;
}

/* Stores the rule, but for the resources that it would only give a shorter life. */
static bool store(struct call *call, const struct rule *rule, struct rule_addition *addition,
                  struct error *err)
{
    char keeper[RULE_ID_SIZE] = "";
    json_auto_t *definition = xcheck(rule_to_definition(rule));
    json_t *resources = json_object_get(definition, "resources");
    if (!renewal_prepare(call, rule, resources, keeper, err))
        return false;
    if (!keeper[0])
        return rule_store_add(call->db, rule, &call->change->rules, addition, err);
    bool ok = true;
    *addition = (struct rule_addition){0};
    if (json_array_size(resources)) {
        struct rule *rest = rule_from_json(definition, rule->provenance, err);
        ok = rest && rule_store_add(call->db, rest, &call->change->rules, addition, err);
        rule_unref(rest);
    }
    memcpy(addition->existing_id, keeper, sizeof keeper);
    return ok;
}

static bool check_unexpired(const struct call *call, const struct rule *rule, struct error *err)
{
    return !rule->expires || rule->expires > call->now ||
           FAIL_INVALID(err, "'expires' has passed; give a later time, or a 'ttl'");
}

bool rule_edit_add(struct call *call, const json_t *definition, enum created_via created_via,
                   struct rule_addition *addition, struct error *err)
{
    json_auto_t *split = with_lists_split(definition);
    struct provenance provenance = {.source = RULE_GLOBAL, .created_via = created_via};
    struct rule *rule = rule_from_json(split, provenance, err);
    if (!rule)
        return false;
    bool ok = check_unexpired(call, rule, err) && store(call, rule, addition, err);
    if (ok && addition->note[0])
        change_note(call->change, "%s", addition->note);
    if (ok && rule_warning(rule))
        change_warn(call->change, "%s", rule_warning(rule));
    if (ok && !rule->deny && call->current->org && created_via != CREATED_VIA_APPROVAL)
        change_warn(call->change, "this allow is inactive, since only the organisation policy can "
                                  "allow; ask whoever manages it");
    rule_unref(rule);
    return ok;
}

bool rule_edit_add_plain(struct call *call, const char *sandbox, const char *decision,
                         json_t *resources, struct error *err)
{
    struct rule_addition addition = {0};
    if (!json_array_size(resources))
        return true;
    json_auto_t *rule = JSON_PACK("{s:s, s:O, s:s}", "decision", decision, "resources", resources,
                                  "sandbox", sandbox);
    return rule_edit_add(call, rule, CREATED_VIA_ADDED, &addition, err);
}

const struct rule *rule_edit_find(const struct call *call, const char *id_or_name,
                                  struct error *err)
{
    struct rule_list found = snapshot_find(call->current->snapshot, id_or_name);
    AUTO_FREE const struct rule **rules = found.items;
    if (found.count == 1)
        return rules[0];
    if (found.count)
        error_set(err, ERROR_CONFLICT, "%zu rules answer to '%s'; give a whole id, such as %s",
                  found.count, SHOWN(slice_of(id_or_name)), rules[0]->id);
    else
        error_set(err, ERROR_NOT_FOUND,
                  "there is no rule '%s'; `policyctl ls --wide` shows the ids",
                  SHOWN(slice_of(id_or_name)));
    return NULL;
}
