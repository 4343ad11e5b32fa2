#include "proxyd/control/policy_diff.h"

#include "authorizer/explain.h"
#include "common/progress.h"
#include "proxyd/control/change.h"
#include "proxyd/control/policy_apply.h"
#include "proxyd/control/replay.h"

#define EVERY_SANDBOX ""

struct diff {
    const struct generation *before, *after;
    int64_t now;
    /* Sets, as objects: the ids of the rules that come or go, and the scopes where those do. */
    json_t *edited, *address_denies, *name_limits;
    json_t *changes, *unknown, *changed_since;
    int64_t replayed;
};

/* What one policy says of a decision, and what else that might depend on. */
struct opinion {
    struct verdict verdict;
    bool edited;      /* a rule that comes or goes matches it */
    bool edited_host; /* one matches its destination, whatever the request */
    bool reads_paths; /* the connection passes, and HTTP rules then judge its requests */
    bool needs_query; /* some query would turn the verdict */
};

static void note_edit(struct diff *diff, const struct rule_change *change)
{
    const struct rule *rule = change->rule;
    const char *scope = rule->sandbox ? rule->sandbox : EVERY_SANDBOX;
    json_put(diff->edited, rule->id, json_true());
    for (size_t i = 0; (rule->deny || rule_is_http(rule)) && i < rule->resources.count; i++) {
        struct resource resource;
        rule_resource(rule, i, &resource);
        bool by_address = resource_is_addresses(&resource);
        if (by_address && !rule_is_http(rule))
            json_put(diff->address_denies, scope, json_true());
        if (!by_address && !change->removed)
            json_put(diff->name_limits, scope, json_true());
    }
}

static bool reaches(const json_t *scopes, const char *sandbox)
{
    return json_object_get(scopes, EVERY_SANDBOX) || (sandbox && json_object_get(scopes, sandbox));
}

static void weigh_rule(const struct diff *diff, const struct rule *rule,
                       const struct http_question *request, struct opinion *opinion)
{
    const struct verdict *verdict = &opinion->verdict;
    bool edited = json_object_get(diff->edited, rule->id) != NULL;
    opinion->edited_host |= edited;
    if (request && !explain_fits_but_for_query(rule, request))
        return;
    opinion->edited |= edited;
    bool wants_allow = verdict->observed || (!verdict->allowed && verdict->kind == DENY_IMPLICIT);
    if (request && rule->query.count)
        opinion->needs_query |= rule->deny ? verdict->allowed : wants_allow;
}

static struct opinion consult(const struct diff *diff, const struct generation *generation,
                              const struct recorded *recorded)
{
    struct opinion opinion = {.verdict = recorded_replay(recorded, generation, diff->now)};
    if (recorded->is_lookup)
        return opinion;
    const struct question question = recorded_question(recorded, diff->now);
    const struct verdict connection = authorize_connection(generation->snapshot, &question);
    opinion.reads_paths = connection.allowed && connection.inspect;
    struct rule_list found =
        explain_matches(generation->snapshot, &question, NULL, recorded_address(recorded));
    AUTO_FREE const struct rule **rules = found.items;
    for (size_t i = 0; i < found.count; i++) {
        if (snapshot_rule_is_active(generation->snapshot, rules[i]))
            weigh_rule(diff, rules[i], recorded_request(recorded), &opinion);
    }
    return opinion;
}

/* Whether the recorded part of a request is too little to give the verdict. */
static bool lacks_request(const struct recorded *recorded, const struct opinion *opinion)
{
    return opinion->needs_query ||
           (opinion->reads_paths && (recorded->inexact || recorded->overridden));
}

static bool lacks_path(const struct recorded *recorded)
{
    return !recorded->method && !recorded->is_lookup &&
           !recorded_is_kind(recorded, DENY_UNINSPECTABLE) &&
           (recorded->tunnels || recorded->outcome == OUTCOME_DENIED);
}

/* Why the file's effect cannot be told, or NULL if it can. */
static const char *find_doubt(const struct diff *diff, const struct recorded *recorded,
                              const struct opinion *before, const struct opinion *after)
{
    const struct host *host = &recorded->destination.host;
    bool edited = before->edited || after->edited;
    bool edited_host = before->edited_host || after->edited_host;
    bool reads_paths = before->reads_paths || after->reads_paths;
    bool passes = after->verdict.allowed;
    const struct {
        bool holds;
        const char *reason;
    } doubts[] = {
        {edited_host && reads_paths && recorded->inexact,
         "the method or path was cut or altered in the record"},
        {edited_host && reads_paths && recorded->overridden,
         "the method in its override field is not recorded"},
        {edited && (before->needs_query || after->needs_query),
         "a rule has a query condition, and records hold no query"},
        {edited && passes && reads_paths && lacks_path(recorded),
         recorded->tunnels ? "HTTP rules cover it, and a tunnel has no recorded path"
                           : "HTTP rules cover it, and it was refused before any path was sent"},
        {passes && before->verdict.allowed && !recorded->has_address && !host->is_address &&
             !host_is_localhost(host) && reaches(diff->address_denies, recorded->sandbox),
         "a deny on addresses changes, and no address was recorded"},
        {passes && before->verdict.allowed && recorded->tunnels && host->is_address &&
             reaches(diff->name_limits, recorded->sandbox),
         "a new rule on names may cover its TLS server name, which is not recorded"},
    };
    for (size_t i = 0; i < COUNT_OF(doubts); i++) {
        if (doubts[i].holds)
            return doubts[i].reason;
    }
    return NULL;
}

static void add_unknown(struct diff *diff, const struct recorded *recorded, const char *reason)
{
    json_t *row = recorded_describe(recorded);
    json_put(row, "reason", json_string(reason));
    recorded_group(diff->unknown, row, recorded->tunnels ? recorded->tunnels : recorded->count,
                   recorded->last_seen);
}

static void add_change(json_t *groups, const struct recorded *recorded, enum outcome from,
                       const char *previous_rule, const struct verdict *verdict)
{
    json_t *row = recorded_describe(recorded);
    json_auto_t *change = JSON_PACK("{s:s, s:s, s:s*, s:s*, s:s*, s:o}", "from", outcome_name(from),
                                    "to", outcome_name(outcome_of(verdict)), "previous_rule",
                                    previous_rule, "rule", verdict_rule(verdict), "deny_kind",
                                    verdict->allowed ? NULL : deny_kind_name(verdict->kind),
                                    "reason", json_text(slice_of(verdict_reason(verdict))));
    json_object_update(row, change);
    recorded_group(groups, row, recorded->count, recorded->last_seen);
}

static bool is_explicit(const struct verdict *verdict)
{
    return !verdict->allowed && verdict->kind == DENY_EXPLICIT;
}

static void compare(struct diff *diff, const struct recorded *recorded)
{
    const struct opinion before = consult(diff, diff->before, recorded);
    const struct opinion after = consult(diff, diff->after, recorded);
    bool is_vague = lacks_request(recorded, &before);
    bool is_newly_denied = is_explicit(&after.verdict) && !is_explicit(&before.verdict) &&
                           !(after.reads_paths && recorded->inexact);
    enum outcome present = outcome_of(&before.verdict);
    const char *present_rule = verdict_rule(&before.verdict);

    /* A deny wins over whatever let it through: a query, or the rules of a sandbox that is gone. */
    if (is_newly_denied && (is_vague || !recorded->sandbox) &&
        recorded->outcome != OUTCOME_DENIED) {
        add_change(diff->changes, recorded, recorded->outcome, recorded->rule, &after.verdict);
        return;
    }
    if (!is_vague && present != recorded->outcome)
        add_change(diff->changed_since, recorded, recorded->outcome, recorded->rule,
                   &before.verdict);
    const char *doubt = find_doubt(diff, recorded, &before, &after);
    if (doubt)
        add_unknown(diff, recorded, doubt);
    else if (outcome_of(&after.verdict) != present)
        add_change(diff->changes, recorded, present, present_rule, &after.verdict);
}

/* That includes the name that the appliance answers for itself, which needs no rule. */
static bool is_beyond_policy(const struct recorded *recorded)
{
    return !recorded->is_well_formed || recorded_is_kind(recorded, DENY_MALFORMED) ||
           recorded_is_kind(recorded, DENY_MISMATCH) || recorded_is_kind(recorded, DENY_DISABLED) ||
           (recorded->is_lookup && recorded->outcome == OUTCOME_ALLOWED && !recorded->rule);
}

static bool replay_all(struct diff *diff, const json_t *decisions, struct error *err)
{
    for (size_t i = 0; i < json_array_size(decisions); i++) {
        struct recorded recorded;
        progress_report("replaying", i, json_array_size(decisions));
        if (!recorded_read(json_array_get(decisions, i), &recorded, err))
            return FAIL_PREFIX(err, "decisions[%zu]", i);
        if (!recorded.mixed && is_beyond_policy(&recorded))
            continue;
        diff->replayed += recorded.count;
        if (!recorded.mixed)
            compare(diff, &recorded);
        else if (json_object_size(diff->edited))
            add_unknown(diff, &recorded, "denials of several things were folded into one record");
    }
    return true;
}

/* A new rule's id may be drawn afresh on each run, so people need its place in the file. */
static void put_lines(json_t *changes, const struct policy_file *file)
{
    json_auto_t *lines = JSON_PACK("{}");
    const char *key;
    json_t *row;
    for (size_t i = 0; i < file->rule_count; i++)
        json_put(lines, file->rules[i]->label, json_integer(file->lines[i]));
    json_object_foreach (changes, key, row) {
        const char *label = json_string_value(json_object_get(row, "rule"));
        if (label && json_object_get(lines, label))
            json_put(row, "line", json_incref(json_object_get(lines, label)));
    }
}

json_t *policy_diff(struct call *call, const struct policy_file *file, struct slice text,
                    const json_t *decisions, struct error *err)
{
    struct generation *draft = generation_new(call->current);
    json_auto_t *answer = policy_try(call, file, text, draft, err);
    json_auto_t *edited = JSON_PACK("{}"), *address_denies = JSON_PACK("{}"),
                *name_limits = JSON_PACK("{}");
    json_auto_t *changes = JSON_PACK("{}"), *unknown = JSON_PACK("{}"), *since = JSON_PACK("{}");
    struct diff diff = {call->current, draft,   call->now, edited, address_denies,
                        name_limits,   changes, unknown,   since};
    for (size_t i = 0; answer && i < call->change->rules.count; i++)
        note_edit(&diff, &call->change->rules.items[i]);
    bool ok = answer && replay_all(&diff, decisions, err);
    generation_unref(draft);
    if (!ok)
        return NULL;
    put_lines(changes, file);
    json_put(answer, "replayed", json_integer(diff.replayed));
    json_put(answer, "changes", recorded_rows(changes));
    json_put(answer, "unknown", recorded_rows(unknown));
    json_put(answer, "changed_since", recorded_rows(since));
    return json_incref(answer);
}
