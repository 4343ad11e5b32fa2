/* What the targets that read documents share. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "authorizer/explain.h"
#include "common/file.h"
#include "tests/fuzz/fuzz.h"

/* Like INVARIANT, for a call that gives its reason. */
#define MUST_SUCCEED(call, error)                                                                  \
    ((call) ? (void)0                                                                              \
            : (warnx("%s", (error)->message), invariant_failed(#call, __FILE__, __LINE__)))

/* Bad input is the caller's fault, and the caller is told why. */
static inline void check_refusal(const struct error *err)
{
    MUST_SUCCEED(err->code == ERROR_INVALID && err->message[0], err);
}

/* For readers that take only a path or a descriptor. */
struct memory_file {
    int fd;
    char path[32];
};

static inline struct memory_file memory_file_of(struct slice bytes)
{
    struct memory_file file = {memfd_create("input", MFD_CLOEXEC)};
    INVARIANT(file.fd >= 0 && file_write_all(file.fd, bytes));
    (void)snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

static inline void memory_file_close(struct memory_file *file)
{
    close(file->fd);
}

#define AUTO_MEMORY_FILE __attribute__((cleanup(memory_file_close)))

/* The store keeps a rule's definition, so that must read as the same rule. */
static inline void check_definition(const struct rule *rule)
{
    struct error err;
    json_auto_t *definition = rule_to_definition(rule);
    struct rule *again = rule_from_json(definition, rule->provenance, &err);
    MUST_SUCCEED(again, &err);
    json_auto_t *before = rule_to_json(rule);
    json_auto_t *after = rule_to_json(again);
    INVARIANT(json_equal(before, after));
    rule_unref(again);
}

/* Its first resource as a destination, if that is one name or address. */
static inline bool destination_of(const struct rule *rule, struct destination *destination)
{
    struct resource resource;
    struct error err;
    rule_resource(rule, 0, &resource);
    destination->port = resource.first_port;
    if (resource.kind == RESOURCE_CIDR)
        host_from_address(&resource.cidr.base, &destination->host);
    else if (resource.kind == RESOURCE_NAME)
        MUST_SUCCEED(host_parse(slice_of(resource.name), &destination->host, &err), &err);
    return resource.kind == RESOURCE_CIDR || resource.kind == RESOURCE_NAME;
}

/* Whatever else the snapshot holds, a plain deny in it denies what it names. */
static inline void check_in_force(const struct snapshot *snapshot, const struct rule *rule)
{
    struct destination destination;
    if (!destination_of(rule, &destination))
        return;
    const struct question question = {rule->sandbox, &destination,
                                      rule->tcp ? PROTOCOL_TCP : PROTOCOL_UDP};
    const struct http_question request = {SLICE("GET"), SLICE("/v1/a?b=c")};
    struct verdict verdict = authorize_request(snapshot, &question, &request);
    if (rule->deny && !rule_is_http(rule) && !rule->except.count && !rule->expires)
        INVARIANT(!verdict.allowed);
}

/* Gives the rules ages, as the store would, and compiles them. */
static inline struct snapshot *compile_rules(struct rule *const *rules, size_t count)
{
    AUTO_CHANGES struct rule_changes changes = {0};
    for (size_t i = 0; i < count; i++) {
        rules[i]->provenance.age = (int64_t)i;
        check_definition(rules[i]);
        rule_changes_put(&changes, rules[i]);
    }
    struct snapshot *snapshot = snapshot_edit(NULL, &changes, NULL);
    INVARIANT(snapshot && snapshot_rule_count(snapshot) == count);
    for (size_t i = 0; i < count; i++)
        check_in_force(snapshot, rules[i]);
    return snapshot;
}
