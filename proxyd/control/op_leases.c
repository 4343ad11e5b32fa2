#include "proxyd/control/change.h"
#include "proxyd/control/environment.h"
#include "proxyd/control/kit_edit.h"
#include "proxyd/control/lease_name.h"
#include "proxyd/control/op_sandboxes.h"
#include "proxyd/control/operations.h"
#include "proxyd/control/rule_edit.h"
#include "proxyd/control/sandbox_request.h"
#include "proxyd/control/sandbox_store.h"

static json_t *grant(const struct call *call, const struct sandbox *sandbox,
                     const struct environment_options *options, struct error *err)
{
    json_t *environment = environment_build(call, sandbox, options, err);
    return environment
               ? JSON_PACK("{s:s, s:s, s:o, s:o}", "name", sandbox->name, "sandbox_uid",
                           sandbox->uid, "env", environment, "opened_at", json_timestamp(call->now))
               : NULL;
}

/* What a temporary sandbox is to have. */
struct endowment {
    json_t *allows, *kits;
    bool approve;
};

static bool admit(struct call *call, struct sandbox *sandbox, const struct endowment *endowment,
                  struct error *err)
{
    json_t *allows = endowment->allows;
    const json_t *offers = endowment->kits;
    sandbox->temporary = true;
    if (!sandbox_store_add(call->db, sandbox, err))
        return false;
    if (!rule_edit_add_plain(call, sandbox->name, "allow", allows, err))
        return FAIL_PREFIX(err, "--allow");
    /* The sandbox is the caller's own and ends with the run, so to give it a kit is to approve its
     * rules. The secrets are not the run's own. */
    json_auto_t *kits = kit_edit_add_all(call, sandbox, offers,
                                         endowment->approve ? KIT_APPROVED : KIT_FOR_A_RUN, err);
    if (!kits)
        return false;
    sandboxes_replace_directory(call->change,
                                sandbox_directory_with(call->current->sandboxes, sandbox));
    change_made(call->change, sandbox->name, sandbox->name,
                JSON_PACK("{s:s, s:s, s:O*, s:O*}", "name", sandbox->name, "sandbox_uid",
                          sandbox->uid, "allow", allows, "kits", offers ? kits : NULL));
    return true;
}

static json_t *grant_temporary(struct call *call, const struct endowment *endowment,
                               const struct environment_options *options, struct error *err)
{
    char name[sizeof LEASE_NAME_PREFIX + LEASE_NAME_RANDOM_LENGTH] = LEASE_NAME_PREFIX;
    random_word(name + strlen(LEASE_NAME_PREFIX), LEASE_NAME_RANDOM_LENGTH);
    struct sandbox *sandbox = sandbox_from_request(&(struct sandbox_request){.name = name},
                                                   call->current->sandboxes, call->now, err);
    json_t *answer =
        sandbox && admit(call, sandbox, endowment, err) ? grant(call, sandbox, options, err) : NULL;
    sandbox_unref(sandbox);
    return answer;
}

json_t *op_leases_open(struct call *call, struct error *err)
{
    struct environment_options options = {.vouched = true, .inherits = true};
    const char *name = NULL;
    struct endowment endowment = {0};
    json_t *listeners = NULL; /* the daemon's concern */
    if (!JSON_READ(call->request, err, {"sandbox", JSON_KIND_STRING, &name},
                   {"allow", JSON_KIND_STRINGS, &endowment.allows},
                   {"kits", JSON_KIND_ARRAY, &endowment.kits},
                   {"approve", JSON_KIND_BOOL, &endowment.approve},
                   {"listeners", JSON_KIND_STRINGS, &listeners, true},
                   {"proxy_address", JSON_KIND_STRING, &options.proxy_address, true},
                   {"ca_path", JSON_KIND_STRING, &options.ca_path, true}))
        return NULL;
    if (!name)
        return grant_temporary(call, &endowment, &options, err);
    const struct sandbox *sandbox = call_find_sandbox(call, name, err);
    if (sandbox && json_array_size(endowment.allows)) {
        error_set(err, ERROR_INVALID,
                  "--allow would widen sandbox '%s' for its other clients too; leave out "
                  "--sandbox, or first run `policyctl allow network RESOURCE --sandbox %s`",
                  name, name);
        return NULL;
    }
    if (sandbox && json_array_size(endowment.kits)) {
        error_set(err, ERROR_INVALID,
                  "--kit would change sandbox '%s' for its other clients too; leave out "
                  "--sandbox, or first run `policyctl kit add %s FILE`",
                  name, name);
        return NULL;
    }
    return sandbox ? grant(call, sandbox, &options, err) : NULL;
}
