/* Drafts the allows that one sandbox's recorded work needs. */
#include "authorizer/explain.h"
#include "authorizer/methods.h"
#include "proxyd/control/learn_paths.h"
#include "proxyd/control/operations.h"
#include "proxyd/control/policy_apply.h"
#include "proxyd/control/replay.h"
#include "rules/path.h"

enum {
    MOST_OTHER_ALLOWS = 20,
    SAMPLE_RESOURCES = 3,
};

#define WHOLE_HOST "" /* in place of a method */

struct lesson {
    const struct call *call;
    const char *sandbox;
    /* Each is by resource, then by method: {count, last_seen, paths, private?}. */
    json_t *passed, *denied;
    json_t *refused; /* a set of what was refused for more than want of an allow */
    json_t *reached; /* a set of the hosts that were connected to, or tried */
    json_t *left_out;
};

static json_t *object_at(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_put(parent, key, JSON_PACK("{}"));
    return json_object_get(parent, key);
}

static char *key_of(const struct recorded *recorded)
{
    return recorded->method ? xformat("%s %s %.*s", recorded->target, recorded->method,
                                      SLICE_ARG(recorded->request.target))
                            : xstrdup(recorded->target);
}

static bool is_refusal(const struct recorded *recorded)
{
    return recorded->outcome == OUTCOME_DENIED && !recorded_is_kind(recorded, DENY_IMPLICIT);
}

static void survey(struct lesson *lesson, const struct recorded *recorded)
{
    AUTO_FREE char *key = key_of(recorded);
    if (is_refusal(recorded) && !recorded_is_kind(recorded, DENY_ERROR))
        json_put(lesson->refused, key, json_true());
    if (recorded->is_well_formed && !recorded->is_lookup)
        json_put(lesson->reached, recorded->destination.host.text, json_true());
}

static void leave_out(struct lesson *lesson, const struct recorded *recorded, const char *reason)
{
    json_t *row = recorded_describe(recorded);
    json_object_del(row, "sandbox");
    json_put(row, "reason", json_string(reason));
    recorded_group(lesson->left_out, row, recorded->count, recorded->last_seen);
}

static enum guard_access guard_of(const struct lesson *lesson, const struct recorded *recorded)
{
    return explain_guard(lesson->call->current->snapshot, &recorded->destination,
                         recorded_address(recorded));
}

static bool is_nameable(struct slice method)
{
    return field_is_token(method) && !method_fault(method) && !slice_has(method, '*') &&
           !slice_equal(method, SLICE("ANY"));
}

/* Why something that passed, or only lacked an allow, still gets none. NULL if it gets one. */
static const char *find_obstacle(const struct lesson *lesson, const struct recorded *recorded)
{
    AUTO_FREE char *key = key_of(recorded);
    const struct verdict now = recorded_replay(recorded, lesson->call->current, lesson->call->now);
    if (!now.allowed && now.kind == DENY_EXPLICIT)
        return "a deny covers it now";
    /* An exact allow would lift the guard, which only an operator's own rule may have done. */
    if (recorded->outcome != OUTCOME_ALLOWED && guard_of(lesson, recorded) != GUARD_OPEN)
        return "it is an internal address, which the guard protects";
    if (recorded->outcome == OUTCOME_DENIED && (json_object_get(lesson->refused, key) ||
                                                json_object_get(lesson->refused, recorded->target)))
        return "it was also refused for more than want of an allow";
    if (recorded->inexact || recorded->overridden)
        return "the record does not hold its whole method and path";
    if (recorded->method && !is_nameable(recorded->request.method))
        return "no rule can name this method and no other";
    return NULL;
}

static void draft(struct lesson *lesson, const struct recorded *recorded)
{
    char text[RESOURCE_TEXT_SIZE];
    struct resource exact;
    AUTO_BUF struct buf path = {0};
    const char *obstacle = find_obstacle(lesson, recorded);
    if (!obstacle && recorded->method && !path_literal_pattern(recorded->request.target, &path))
        obstacle = "no rule can name this path";
    if (obstacle) {
        leave_out(lesson, recorded, obstacle);
        return;
    }
    resource_from_destination(&recorded->destination, &exact);
    json_t *hosts = recorded->outcome == OUTCOME_DENIED ? lesson->denied : lesson->passed;
    json_t *need = object_at(object_at(hosts, resource_format(&exact, text)),
                             recorded->method ? recorded->method : WHOLE_HOST);
    recorded_tally(need, recorded->tunnels ? recorded->tunnels : recorded->count,
                   recorded->last_seen);
    if (recorded->method)
        json_put(object_at(need, "paths"), buf_string(&path), json_true());
    if (!recorded->destination.host.is_address && guard_of(lesson, recorded) == GUARD_PRIVATE)
        json_put(need, "private", json_true());
}

static void study(struct lesson *lesson, const struct recorded *recorded)
{
    if (is_refusal(recorded) || !recorded->is_well_formed) {
        AUTO_FREE char *reason =
            xformat("refused: %s%s%s", recorded->deny_kind ? recorded->deny_kind : "malformed",
                    recorded->rule ? ", by " : "", recorded->rule ? recorded->rule : "");
        leave_out(lesson, recorded, reason);
    } else if (recorded->mixed) {
        leave_out(lesson, recorded, "denials of several things were folded into one record");
    } else if (recorded->is_lookup) {
        if (!json_object_get(lesson->reached, recorded->destination.host.text))
            leave_out(lesson, recorded, "the name was only looked up");
    } else if (recorded->method || recorded->tunnels || recorded->outcome == OUTCOME_DENIED) {
        draft(lesson, recorded);
    }
}

static bool each_decision(struct lesson *lesson, const json_t *decisions,
                          void (*visit)(struct lesson *, const struct recorded *),
                          struct error *err)
{
    for (size_t i = 0; i < json_array_size(decisions); i++) {
        struct recorded recorded;
        if (!recorded_read(json_array_get(decisions, i), &recorded, err))
            return FAIL_PREFIX(err, "decisions[%zu]", i);
        recorded.sandbox = lesson->sandbox;
        visit(lesson, &recorded);
    }
    return true;
}

static json_t *entry_of(const struct lesson *lesson, const char *resource, const char *method,
                        const json_t *need, bool only_denied)
{
    json_t *rule = JSON_PACK("{s:s, s:s, s:[s]}", "decision", "allow", "sandbox", lesson->sandbox,
                             "resources", resource);
    if (*method) {
        json_put(rule, "methods", JSON_PACK("[s]", method));
        json_put(rule, "paths", learn_paths(json_object_get(need, "paths"), !only_denied));
    }
    if (json_object_get(need, "private"))
        json_put(rule, "private", json_true());
    return JSON_PACK("{s:o, s:O, s:O, s:b}", "rule", rule, "count", json_object_get(need, "count"),
                     "last_seen", json_object_get(need, "last_seen"), "only_denied", only_denied);
}

/* Takes out of a host's denials what also passed. A refused connection says nothing of requests,
 * so it does not widen a host whose requests are known. */
static void drop_what_passed(json_t *denied, json_t *passed)
{
    const char *method;
    json_t *need;
    if (json_object_get(passed, WHOLE_HOST))
        json_object_clear(denied);
    if (passed)
        json_object_del(denied, WHOLE_HOST);
    json_object_foreach (passed, method, need) {
        json_t *paths = json_object_get(json_object_get(denied, method), "paths");
        const char *path;
        json_t *seen;
        json_object_foreach (json_object_get(need, "paths"), path, seen)
            json_object_del(paths, path);
        if (!json_object_size(paths))
            json_object_del(denied, method);
    }
}

static void push_entries(const struct lesson *lesson, bool only_denied, json_t *entries)
{
    json_t *hosts = only_denied ? lesson->denied : lesson->passed;
    json_auto_t *resources = learn_sorted_keys(hosts);
    for (size_t i = 0; i < json_array_size(resources); i++) {
        const char *resource = json_string_value(json_array_get(resources, i));
        json_t *needs = json_object_get(hosts, resource);
        if (only_denied)
            drop_what_passed(needs, json_object_get(lesson->passed, resource));
        json_auto_t *methods = json_object_get(needs, WHOLE_HOST) ? JSON_PACK("[s]", WHOLE_HOST)
                                                                  : learn_sorted_keys(needs);
        for (size_t j = 0; j < json_array_size(methods); j++) {
            const char *method = json_string_value(json_array_get(methods, j));
            json_push(entries, entry_of(lesson, resource, method, json_object_get(needs, method),
                                        only_denied));
        }
    }
}

/* The allows that stay in force beside the draft. */
static void put_other_allows(const struct lesson *lesson, const char *name, json_t *answer)
{
    const struct snapshot *snapshot = lesson->call->current->snapshot;
    struct rule_list all = snapshot_rules(snapshot, lesson->sandbox);
    AUTO_FREE const struct rule **rules = all.items;
    json_t *sample = JSON_PACK("[]");
    json_int_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct rule *rule = rules[i];
        if (rule->deny || policy_owns(name, rule) || !snapshot_rule_is_active(snapshot, rule) ||
            ++count > MOST_OTHER_ALLOWS)
            continue;
        json_t *resources = JSON_PACK("[]");
        for (size_t j = 0; j < min_size(rule->resources.count, SAMPLE_RESOURCES); j++)
            json_push(resources, json_string(rule->resources.items[j]));
        json_push(sample,
                  JSON_PACK("{s:s, s:b, s:o, s:I}", "rule", rule->label, "preset",
                            rule->provenance.created_via == CREATED_VIA_DEFAULT, "resources",
                            resources, "resource_count", (json_int_t)rule->resources.count));
    }
    json_put(answer, "other_allows", sample);
    json_put(answer, "other_allow_count", json_integer(count));
}

json_t *op_policy_learn(struct call *call, struct error *err)
{
    json_t *decisions = NULL;
    json_auto_t *passed = JSON_PACK("{}"), *denied = JSON_PACK("{}"), *refused = JSON_PACK("{}"),
                *reached = JSON_PACK("{}"), *left_out = JSON_PACK("{}");
    struct lesson lesson = {call, NULL, passed, denied, refused, reached, left_out};
    if (!JSON_READ(call->request, err, {"sandbox", JSON_KIND_STRING, &lesson.sandbox, true},
                   {"decisions", JSON_KIND_ARRAY, &decisions, true}) ||
        (!json_array_size(decisions) && !call_check_scope(call, lesson.sandbox, err)) ||
        !each_decision(&lesson, decisions, survey, err) ||
        !each_decision(&lesson, decisions, study, err))
        return NULL;
    const struct sandbox *sandbox = sandbox_find(call->current->sandboxes, lesson.sandbox);
    AUTO_FREE char *name = xformat("learned-%s", lesson.sandbox);
    json_t *entries = JSON_PACK("[]");
    push_entries(&lesson, false, entries);
    push_entries(&lesson, true, entries);
    json_t *answer =
        JSON_PACK("{s:s, s:s, s:b, s:b, s:b, s:o, s:o}", "name", name, "sandbox", lesson.sandbox,
                  "exists", sandbox != NULL, "observing", sandbox && sandbox->observe, "governed",
                  snapshot_is_governed(call->current->snapshot), "entries", entries, "left_out",
                  recorded_rows(left_out));
    put_other_allows(&lesson, name, answer);
    return answer;
}
