#include "proxyd/control/change.h"
#include "proxyd/control/kit_edit.h"
#include "proxyd/control/operations.h"
#include "rules/kit/kit.h"

json_t *op_kits_add(struct call *call, struct error *err)
{
    const char *name = NULL;
    json_t *offer = NULL;
    bool approve = false, dry_run = false;
    if (!JSON_READ(call->request, err, {"sandbox", JSON_KIND_STRING, &name, true},
                   {"kit", JSON_KIND_OBJECT, &offer, true}, {"approve", JSON_KIND_BOOL, &approve},
                   {"dry_run", JSON_KIND_BOOL, &dry_run}))
        return NULL;
    enum kit_consent consent = approve ? KIT_APPROVED : KIT_UNAPPROVED;
    const struct sandbox *sandbox = call_find_sandbox(call, name, err);
    json_t *answer =
        sandbox ? kit_edit_add(call, sandbox, offer, dry_run ? KIT_DRY_RUN : consent, err) : NULL;
    if (!answer)
        return NULL;
    if (json_is_true(json_object_get(answer, "stored")))
        change_made(call->change, json_string_value(json_object_get(answer, "name")), name,
                    kit_edit_summary(answer));
    json_object_del(answer, "stored");
    json_put(answer, "sandbox", json_string(name));
    return answer;
}

json_t *op_kits_exposures(struct call *call, struct error *err)
{
    json_t *offer = NULL;
    if (!JSON_READ(call->request, err, {"kit", JSON_KIND_OBJECT, &offer, true}))
        return NULL;
    json_t *exposures = kit_edit_exposures(call, offer, err);
    return exposures ? JSON_PACK("{s:o}", "exposures", exposures) : NULL;
}

json_t *op_kits_remove(struct call *call, struct error *err)
{
    const char *owner = NULL, *name = NULL;
    bool approve = false;
    if (!JSON_READ(call->request, err, {"sandbox", JSON_KIND_STRING, &owner, true},
                   {"name", JSON_KIND_STRING, &name, true}, {"approve", JSON_KIND_BOOL, &approve}))
        return NULL;
    const struct sandbox *sandbox = call_find_sandbox(call, owner, err);
    json_auto_t *kit = sandbox ? kit_edit_remove(call, sandbox, name, err) : NULL;
    if (!kit)
        return NULL;
    json_t *widenings = kit_widenings(kit, NULL);
    if (json_array_size(widenings) && !approve)
        change_warn(call->change, "the denies of kit '%s' went with it", name);
    json_t *answer =
        JSON_PACK("{s:s, s:s, s:I, s:o}", "sandbox", owner, "name", name, "rules_removed",
                  (json_int_t)call->change->rules.count, "widenings", widenings);
    change_made(call->change, name, owner, xcheck(json_copy(answer)));
    return answer;
}
