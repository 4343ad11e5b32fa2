#include "authorizer/snapshot.h"
#include "common/base64.h"
#include "common/progress.h"
#include "common/text.h"
#include "proxyd/control/change.h"
#include "proxyd/control/expiry.h"
#include "proxyd/control/operations.h"
#include "proxyd/control/policy_apply.h"
#include "proxyd/control/policy_diff.h"
#include "rules/policy_file_sbx.h"

struct upload {
    const char *path;
    struct slice text;
    struct buf decoded;
    bool dry_run;
};

#define AUTO_UPLOAD __attribute__((cleanup(upload_free)))

static void upload_free(struct upload *upload)
{
    buf_free(&upload->decoded);
}

/* Base64 carries a file as it was saved, in whatever encoding. */
static bool read_upload(const struct call *call, struct upload *upload, struct json_member own,
                        struct error *err)
{
    const char *text = NULL, *base64 = NULL;
    upload->path = "the file";
    if (!JSON_READ(call->request, err, {"text", JSON_KIND_STRING, &text},
                   {"base64", JSON_KIND_STRING, &base64}, {"file", JSON_KIND_STRING, &upload->path},
                   own))
        return false;
    if (!text == !base64)
        return FAIL_INVALID(err, "give the file as either 'text' or 'base64'");
    if (base64 && !base64_decode(&upload->decoded, slice_of(base64)))
        return FAIL_INVALID(err, "'base64' is not base64; use the standard alphabet, on one line");
    upload->text = text ? slice_of(text) : buf_slice(&upload->decoded);
    return true;
}

static bool read_change(const struct call *call, struct upload *upload, struct error *err)
{
    const struct json_member dry_run = {"dry_run", JSON_KIND_BOOL, &upload->dry_run};
    return read_upload(call, upload, dry_run, err);
}

static json_t *apply_upload(struct call *call, bool tests_only, struct error *err)
{
    AUTO_UPLOAD struct upload upload = {0};
    if (!read_change(call, &upload, err))
        return NULL;
    AUTO_POLICY_FILE struct policy_file file = {.path = upload.path};
    if (!policy_file_read(&file, upload.text, err))
        return NULL;
    enum apply_mode mode = upload.dry_run ? APPLY_DRY_RUN : APPLY_FOR_REAL;
    return policy_apply(call, &file, upload.text, tests_only ? APPLY_TESTS_ONLY : mode, err);
}

json_t *op_policy_apply(struct call *call, struct error *err)
{
    return apply_upload(call, false, err);
}

json_t *op_policy_test(struct call *call, struct error *err)
{
    return apply_upload(call, true, err);
}

json_t *op_policy_diff(struct call *call, struct error *err)
{
    AUTO_UPLOAD struct upload upload = {0};
    json_t *decisions = NULL;
    const struct json_member own = {"decisions", JSON_KIND_ARRAY, &decisions, true};
    if (!read_upload(call, &upload, own, err))
        return NULL;
    AUTO_POLICY_FILE struct policy_file file = {.path = upload.path};
    if (!policy_file_read(&file, upload.text, err))
        return NULL;
    return policy_diff(call, &file, upload.text, decisions, err);
}

/* sbx's sandboxes are short-lived, so most of those in a listing will never exist here. */
static void drop_homeless_rules(const struct call *call, struct policy_file *file)
{
    size_t kept = 0;
    for (size_t i = 0; i < file->rule_count; i++) {
        struct rule *rule = file->rules[i];
        struct error absent;
        if (call_check_scope(call, rule->sandbox, &absent)) {
            file->lines[kept] = file->lines[i];
            file->rules[kept++] = rule;
            continue;
        }
        policy_warn(
            call, file, file->lines[i],
            "this %s is left out, since there is no sandbox '%s'; add that and import again",
            rule_decision(rule), rule->sandbox);
        rule_unref(rule);
    }
    file->rule_count = kept;
}

static void warn_of_guard(const struct call *call, const struct policy_file *file)
{
    bool allows = false;
    for (size_t i = 0; i < file->rule_count; i++) {
        const struct rule *rule = file->rules[i];
        allows |= !rule->deny;
        for (size_t j = 0; j < rule->resources.count; j++) {
            const char *concern = policy_file_guard_concern(rule, j);
            if (concern)
                policy_warn(call, file, file->lines[i], "%s %s", rule->resources.items[j], concern);
        }
    }
    if (allows)
        change_note(call->change, "unlike sbx, the guard refuses any allowed name that resolves to "
                                  "a private address, unless its allow has --private");
}

json_t *op_policy_import_sbx(struct call *call, struct error *err)
{
    AUTO_UPLOAD struct upload upload = {0};
    size_t left_out = 0;
    if (!read_change(call, &upload, err))
        return NULL;
    AUTO_POLICY_FILE struct policy_file file = {.path = upload.path};
    if (!policy_file_read_sbx(&file, upload.text, &left_out, err))
        return NULL;
    if (left_out)
        change_note(call->change,
                    "entries left out: %zu (rules that are not for the network, an "
                    "organisation's, inactive allows, and the default deny, which needs no rule)",
                    left_out);
    drop_homeless_rules(call, &file);
    warn_of_guard(call, &file);
    return policy_apply(call, &file, upload.text, upload.dry_run ? APPLY_DRY_RUN : APPLY_FOR_REAL,
                        err);
}

static bool is_exported(const struct rule *rule, const char *name, const struct call *call)
{
    enum rule_source source = rule->provenance.source;
    if (rule->expires && rule->expires <= call->now && !expiry_is_held(call->current, rule->id))
        return false;
    return name ? policy_owns(name, rule) : source == RULE_GLOBAL || source == RULE_LOCAL;
}

json_t *op_policy_export(struct call *call, struct error *err)
{
    const char *name = NULL;
    if (!JSON_READ(call->request, err, {"name", JSON_KIND_STRING, &name}))
        return NULL;
    struct rule_list all = snapshot_rules(call->current->snapshot, NULL);
    AUTO_FREE const struct rule **rules = all.items;
    json_auto_t *definitions = JSON_PACK("[]");
    for (size_t i = 0; i < all.count; i++) {
        progress_report("exporting", i, all.count);
        if (is_exported(rules[i], name, call))
            json_push(definitions, rule_to_definition(rules[i]));
    }
    if (name && !json_array_size(definitions) && strcmp(name, POLICY_LOCAL) != 0) {
        error_set(err, ERROR_NOT_FOUND,
                  "no rule came from a file named '%s'; `policyctl ls --wide` shows the policies",
                  SHOWN(slice_of(name)));
        return NULL;
    }
    return JSON_PACK("{s:s, s:O}", "name", name ? name : POLICY_LOCAL, "rules", definitions);
}
