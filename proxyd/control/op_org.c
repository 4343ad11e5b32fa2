#include "proxyd/control/operations.h"
#include "proxyd/control/org.h"
#include "proxyd/control/org_state.h"
#include "proxyd/control/org_sync.h"

json_t *op_org_refresh(struct call *call, struct error *err)
{
    const char *outcome =
        call_read_nothing(call, err) ? org_sync(call->control, call->caller, err) : NULL;
    if (!outcome)
        return NULL;
    struct generation *synced = control_current(call->control);
    json_t *answer =
        JSON_PACK("{s:s, s:o}", "outcome", outcome, "governance", governance_to_json(synced));
    generation_unref(synced);
    return answer;
}

/* Adds `member` to one of the profile's lists. */
static void enrol(json_t *by_name, const char *name, const char *list, const char *member)
{
    if (!json_object_get(by_name, name))
        json_put(by_name, name,
                 JSON_PACK("{s:s, s:[], s:[]}", "name", name, "policies", "sandboxes"));
    json_push(json_object_get(json_object_get(by_name, name), list), json_text(slice_of(member)));
}

json_t *op_profiles_list(struct call *call, struct error *err)
{
    const struct generation *current = call->current;
    const struct org_document *document = current->org ? current->org->document : NULL;
    if (!call_read_nothing(call, err))
        return NULL;
    json_auto_t *by_name = JSON_PACK("{}");
    for (size_t i = 0; document && i < document->policy_count; i++) {
        const struct org_policy *policy = &document->policies[i];
        for (size_t j = 0; j < policy->profile_count; j++)
            enrol(by_name, policy->profiles[j], "policies", policy->name);
    }
    for (size_t i = 0; i < sandbox_count(current->sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(current->sandboxes, i);
        if (sandbox->profile[0])
            enrol(by_name, sandbox->profile, "sandboxes", sandbox->name);
    }
    json_t *profiles = JSON_PACK("[]");
    const char *name;
    json_t *profile;
    json_object_foreach (by_name, name, profile)
        json_push(profiles, json_incref(profile));
    return JSON_PACK("{s:o, s:o}", "governance", governance_to_json(current), "profiles", profiles);
}
