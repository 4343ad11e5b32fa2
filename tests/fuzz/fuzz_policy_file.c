/* Each input is read as a policy file, as sbx's listing and as a hosts file.
 * Covers: common/yaml.c common/yaml_source.c rules/hosts_file.c rules/policy_file.c
 * rules/policy_file_sbx.c rules/rule_read.c rules/terms.c */
#include "rules/hosts_file.h"
#include "rules/policy_file_sbx.h"
#include "tests/fuzz/documents.h"

#define NAME "input"

static void check_blame(const struct error *err)
{
    check_refusal(err);
    MUST_SUCCEED(slice_starts_with(slice_of(err->message), SLICE(NAME)), err);
}

/* What `policyctl export` writes can be applied. */
static void check_export(const struct policy_file *file)
{
    struct error err;
    AUTO_BUF struct buf text = {0};
    AUTO_POLICY_FILE struct policy_file again = {.path = NAME};
    json_t *rules = json_array();
    json_auto_t *exported = json_pack("{s:s, s:o}", "name", file->name, "rules", rules);
    for (size_t i = 0; i < file->rule_count; i++)
        json_array_append_new(rules, rule_to_definition(file->rules[i]));
    json_append(&text, exported);
    MUST_SUCCEED(policy_file_read(&again, buf_slice(&text), &err), &err);
    INVARIANT(again.rule_count == file->rule_count);
    for (size_t i = 0; i < again.rule_count; i++) {
        json_auto_t *definition = rule_to_definition(again.rules[i]);
        INVARIANT(json_equal(definition, json_array_get(rules, i)));
    }
}

static void check_policy(struct slice text, bool is_listing)
{
    struct error err;
    size_t left_out;
    AUTO_POLICY_FILE struct policy_file file = {.path = NAME};
    if (!(is_listing ? policy_file_read_sbx(&file, text, &left_out, &err)
                     : policy_file_read(&file, text, &err))) {
        check_blame(&err);
        return;
    }
    for (size_t i = 0; i < file.rule_count; i++) /* for the sanitizers alone */
        (void)policy_file_guard_concern(file.rules[i], 0);
    snapshot_unref(compile_rules(file.rules, file.rule_count));
    check_export(&file);
}

static void check_hosts(struct slice text)
{
    struct error err;
    struct host host;
    AUTO_MEMORY_FILE struct memory_file file = memory_file_of(text);
    struct hosts_file *hosts = hosts_file_read(file.path, &err);
    if (!hosts) {
        check_refusal(&err);
        return;
    }
    MUST_SUCCEED(host_parse(SLICE("a.test"), &host, &err), &err);
    const struct addresses *found = hosts_file_find(hosts, &host);
    INVARIANT(!found || (found->count > 0 && found->count <= MOST_ADDRESSES));
    for (size_t i = 1; found && i < found->count; i++)
        INVARIANT(!address_equal(&found->items[0], &found->items[i]));
    hosts_file_unref(hosts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {(const char *)data, size};
    check_policy(text, false);
    check_policy(text, true);
    check_hosts(text);
    return 0;
}
