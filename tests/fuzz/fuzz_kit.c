/* Kit descriptors of every version. What follows a form feed is the value of the arg `host`.
 * Covers: rules/kit/args.c rules/kit/capabilities.c rules/kit/credential.c rules/kit/destinations.c
 * rules/kit/gate.c rules/kit/injection.c rules/kit/kit.c rules/kit/legacy.c rules/kit/network.c
 * rules/kit/reader.c rules/kit/references.c */
#include "common/alloc.h"
#include "rules/kit/kit.h"
#include "tests/fuzz/documents.h"

static const char earlier_kit[] =
    "{schemaVersion: 3, kind: mixin, capabilities: [{type: com.docker.sandbox/network-policy@2, "
    "config: {runtime: {allow: ['**.a.test', 192.0.2.0/24, {hosts: [b.test], methods: [GET], "
    "paths: [/v1/**]}], deny: [c.test, {hosts: [b.test], methods: [PUT], paths: [/v1/a]}]}}}]}";

/* A kit can neither lift the guard nor hold what the gate cannot compare. */
static struct rule *rule_of(const json_t *part)
{
    struct error err;
    json_auto_t *definition = json_deep_copy(part);
    json_object_del(definition, "phase");
    struct rule *rule = rule_from_json(definition, (struct provenance){RULE_KIT}, &err);
    MUST_SUCCEED(rule, &err);
    INVARIANT(!rule->private && !rule->sandbox && !rule->terms);
    for (size_t i = 0; i < rule->resources.count; i++) {
        struct resource resource;
        rule_resource(rule, i, &resource);
        INVARIANT(resource.kind != RESOURCE_REGEX && resource.kind != RESOURCE_GEO);
    }
    return rule;
}

/* Returns whether any of them allows. */
static bool check_rules(const json_t *parts)
{
    size_t count = json_array_size(parts);
    AUTO_FREE struct rule **rules = xcalloc(count, sizeof(struct rule *));
    bool allows = false;
    for (size_t i = 0; i < count; i++) {
        rules[i] = rule_of(json_array_get(parts, i));
        allows |= !rules[i]->deny;
    }
    snapshot_unref(compile_rules(rules, count));
    for (size_t i = 0; i < count; i++)
        rule_unref(rules[i]);
    return allows;
}

/* Whoever approves is told of every domain that gets a key. */
static void check_credential(const json_t *credential)
{
    json_auto_t *domains = kit_key_domains(credential);
    json_auto_t *sentences = json_array();
    kit_tell_destinations(credential, NULL, NULL, sentences);
    INVARIANT(json_array_size(sentences) >= json_array_size(domains));
}

static size_t count_widenings(const json_t *before, const json_t *after)
{
    json_auto_t *widenings = kit_widenings(before, after);
    return json_array_size(widenings);
}

static void check_kit(const json_t *kit)
{
    static json_t *earlier;
    struct error err;
    if (!earlier)
        earlier = kit_read(&(struct kit_source){slice_of(earlier_kit), "earlier"}, &err);
    MUST_SUCCEED(earlier, &err);
    const json_t *credentials = json_object_get(kit, "credentials");
    for (size_t i = 0; i < json_array_size(credentials); i++)
        check_credential(json_array_get(credentials, i));
    bool grants = check_rules(json_object_get(kit, "rules")) || kit_has_credentials(kit);
    INVARIANT(grants == (count_widenings(NULL, kit) > 0));
    INVARIANT(kit_has_credentials(kit) == (kit_shared_service(kit, kit) != NULL));
    INVARIANT(count_widenings(kit, kit) == 0);
    /* The earlier kit has no credential, and it allows something. */
    INVARIANT(count_widenings(earlier, kit) > 0 || !kit_has_credentials(kit));
    INVARIANT(count_widenings(kit, earlier) > 0 || grants);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct slice text, value;
    bool has_arg = slice_cut((struct slice){(const char *)data, size}, '\f', &text, &value);
    json_auto_t *args = has_arg ? json_pack("{s:o}", "host", json_text(value)) : NULL;
    json_auto_t *kit = kit_read(&(struct kit_source){text, "input", args}, &err);
    if (kit)
        check_kit(kit);
    else
        check_refusal(&err);
    return 0;
}
