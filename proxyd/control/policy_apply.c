#include "proxyd/control/policy_apply.h"

#include <openssl/sha.h>
#include <stdarg.h>

#include "authorizer/snapshot.h"
#include "common/hex.h"
#include "common/progress.h"
#include "common/text.h"
#include "proxyd/control/change.h"
#include "proxyd/control/check.h"
#include "proxyd/control/geo_setup.h"
#include "proxyd/control/load.h"
#include "rules/store.h"

enum {
    MOST_WARNINGS = 20,
    MOST_FAILURES = 100,
    SAMPLE_RULES = 50,
    SAMPLE_RESOURCES = 20,
};

struct application {
    struct call *call;
    const struct policy_file *file;
    enum apply_mode mode;
    bool *held;           /* for each of the file's rules: another file has it already */
    struct rule **wanted; /* those to be stored */
    size_t wanted_count, held_count;
    struct generation *draft; /* the caller's, if it wants the policy as it would be */
};

void policy_warn(const struct call *call, const struct policy_file *file, size_t line,
                 const char *format, ...)
{
    size_t count = json_array_size(call->change->warnings);
    if (count == MOST_WARNINGS)
        change_warn(call->change, "%s:%zu: warnings from here on are left out", file->path, line);
    if (count >= MOST_WARNINGS)
        return;
    char sentence[KIB];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(sentence, sizeof sentence, format, args);
    va_end(args);
    change_warn(call->change, "%s:%zu: %s", file->path, line, sentence);
}

static const char *owner_of(const struct rule *rule)
{
    return rule->provenance.policy ? rule->provenance.policy : POLICY_LOCAL;
}

bool policy_owns(const char *name, const struct rule *rule)
{
    enum rule_source source = rule->provenance.source;
    return (source == RULE_GLOBAL || source == RULE_LOCAL) && strcmp(owner_of(rule), name) == 0;
}

static bool is_same_definition(const struct rule *a, const struct rule *b)
{
    json_auto_t *left = xcheck(rule_to_definition(a));
    json_auto_t *right = xcheck(rule_to_definition(b));
    return json_equal(left, right);
}

/* A whole export also lists the rules of other files. They stay theirs, and only they may change
 * them. */
static bool mark_held(struct application *application, struct error *err)
{
    const struct policy_file *file = application->file;
    if (!file->given_ids)
        return true;
    struct rule_list all = snapshot_rules(application->call->current->snapshot, NULL);
    AUTO_FREE const struct rule **rules = all.items;
    for (size_t i = 0; i < all.count; i++) {
        const json_t *place = json_object_get(file->given_ids, rules[i]->id);
        if (!place || rules[i]->provenance.source == RULE_ORG || policy_owns(file->name, rules[i]))
            continue;
        size_t index = (size_t)json_integer_value(place);
        if (strcmp(file->name, POLICY_LOCAL) != 0 ||
            !is_same_definition(rules[i], file->rules[index]))
            return FAIL(err, ERROR_CONFLICT,
                        "%s:%u: the rule '%s' belongs to the policy '%s'; change it there, or "
                        "leave out the id to add a rule of this file's own",
                        file->path, file->lines[index], rules[i]->id, owner_of(rules[i]));
        application->held[index] = true;
        application->held_count++;
    }
    return true;
}

static bool check_sandbox(const struct application *application, const char *sandbox, size_t line,
                          struct error *err)
{
    if (call_check_scope(application->call, sandbox, err))
        return true;
    if (application->mode != APPLY_TESTS_ONLY)
        return policy_file_blame(application->file, line, err);
    policy_warn(application->call, application->file, line,
                "there is no sandbox '%s' here; it is tested as a new one, but apply needs it",
                SHOWN(slice_of(sandbox)));
    return true;
}

static void warn_of_rule(const struct application *application, const struct rule *rule,
                         size_t line)
{
    if (!snapshot_rule_is_active(application->call->current->snapshot, rule))
        policy_warn(application->call, application->file, line,
                    "this allow is inactive, since only the organisation policy can allow");
    if (rule_warning(rule))
        policy_warn(application->call, application->file, line, "%s", rule_warning(rule));
    for (size_t i = 0; i < rule->methods.count; i++) {
        const char *meant = method_likely_meant(rule->methods.items[i]);
        if (meant)
            policy_warn(application->call, application->file, line,
                        "%s is no usual method; did you mean %s?", rule->methods.items[i], meant);
    }
}

static bool choose_rules(struct application *application, struct error *err)
{
    const struct policy_file *file = application->file;
    for (size_t i = 0; i < file->rule_count; i++) {
        struct rule *rule = file->rules[i];
        if (rule->expires && rule->expires <= application->call->now) {
            policy_warn(application->call, file, file->lines[i],
                        "this rule has expired and is left out; remove it, or move 'expires' on");
        } else if (!application->held[i]) {
            if (!check_sandbox(application, rule->sandbox, file->lines[i], err))
                return false;
            warn_of_rule(application, rule, file->lines[i]);
            application->wanted[application->wanted_count++] = rule;
        }
    }
    return true;
}

/* The change as a whole is judged, so that a rule which stays needs no database. The search is only
 * for the line. */
static bool check_databases(const struct application *application, struct error *err)
{
    const struct policy_file *file = application->file;
    const struct snapshot *before = application->call->current->snapshot;
    if (geo_setup_check_rules(snapshot_geo(before), before, &application->call->change->rules, err))
        return true;
    for (size_t i = 0; i < file->rule_count; i++) {
        struct rule_change alone = {file->rules[i]};
        const struct rule_changes changes = {.items = &alone, .count = 1};
        if (!geo_setup_check_rules(snapshot_geo(before), NULL, &changes, err))
            return policy_file_blame(file, file->lines[i], err);
    }
    return false;
}

/* `call` has the draft as its generation. */
static bool run_test(const struct application *application, const struct call *call,
                     const struct policy_test *test, json_t *failures, size_t *failed,
                     struct error *err)
{
    const char *sandbox = json_string_value(json_object_get(test->question, "sandbox"));
    if (!check_sandbox(application, sandbox, test->line, err))
        return false;
    json_auto_t *answer = check_answer(call, test->question, err);
    if (!answer)
        return policy_file_blame(application->file, test->line, err);
    if (json_is_true(json_object_get(answer, "allowed")) != test->expects_allow &&
        ++*failed <= MOST_FAILURES)
        json_push(failures, JSON_PACK("{s:I, s:s, s:O}", "line", (json_int_t)test->line, "expect",
                                      test->expects_allow ? "allow" : "deny", "answer", answer));
    return true;
}

static bool run_tests(const struct application *application, json_t *answer, struct error *err)
{
    const struct policy_file *file = application->file;
    struct call trial = *application->call;
    struct generation *draft =
        application->draft ? generation_ref(application->draft) : generation_new(trial.current);
    json_t *failures = JSON_PACK("[]");
    size_t failed = 0;
    trial.current = draft;
    progress_report("testing", 0, 0);
    bool ok = (!file->test_count && !application->draft) ||
              load_complete(trial.control, trial.db, draft, &trial.change->rules, err);
    for (size_t i = 0; ok && i < file->test_count; i++) {
        progress_report("testing", i, file->test_count);
        ok = run_test(application, &trial, &file->tests[i], failures, &failed, err);
    }
    generation_unref(draft);
    json_put(answer, "tests", json_integer((json_int_t)file->test_count));
    json_put(answer, "tests_failed", json_integer((json_int_t)failed));
    json_put(answer, "failures", failures);
    json_put(answer, "passed", json_boolean(failed == 0));
    return ok;
}

static json_t *brief_rule(const struct rule *rule)
{
    struct rule brief = *rule;
    brief.resources.count = min_size(rule->resources.count, SAMPLE_RESOURCES);
    brief.except.count = min_size(rule->except.count, SAMPLE_RESOURCES);
    json_t *object = xcheck(rule_to_json(&brief));
    json_put(object, "resource_count", json_integer((json_int_t)rule->resources.count));
    return object;
}

/* Puts the first few rules that came or went under `key`, and returns how many there are. */
static size_t put_sample(json_t *summary, const char *key, const struct rule_changes *changes,
                         bool removed)
{
    json_t *sample = JSON_PACK("[]");
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (changes->items[i].removed == removed && ++count <= SAMPLE_RULES)
            json_push(sample, brief_rule(changes->items[i].rule));
    }
    json_put(summary, key, sample);
    return count;
}

static json_t *digest_of(struct slice text)
{
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof bytes + 1];
    const uint8_t *digest = xcheck(SHA256((const uint8_t *)text.ptr, text.len, bytes));
    return json_string(hex_write(digest, sizeof bytes, hex));
}

static json_t *summarise(const struct application *application, struct slice text)
{
    const struct rule_changes *changes = &application->call->change->rules;
    json_t *summary =
        JSON_PACK("{s:s, s:o}", "name", application->file->name, "sha256", digest_of(text));
    size_t added = put_sample(summary, "added", changes, false);
    size_t removed = put_sample(summary, "removed", changes, true);
    size_t unchanged = application->wanted_count + application->held_count - added;
    json_put(summary, "rules_added", json_integer((json_int_t)added));
    json_put(summary, "rules_removed", json_integer((json_int_t)removed));
    json_put(summary, "rules_unchanged", json_integer((json_int_t)unchanged));
    return summary;
}

static json_t *apply(struct call *call, const struct policy_file *file, struct slice text,
                     enum apply_mode mode, struct generation *draft, struct error *err)
{
    AUTO_FREE bool *held = xcalloc(file->rule_count, sizeof *held);
    AUTO_FREE struct rule **wanted = xcalloc(file->rule_count, sizeof(struct rule *));
    struct application application = {call, file, mode, held, wanted, .draft = draft};
    const char *policy = strcmp(file->name, POLICY_LOCAL) == 0 ? NULL : file->name;
    if (!mark_held(&application, err) || !choose_rules(&application, err) ||
        !rule_store_replace_policy(call->db, policy, NULL, wanted, application.wanted_count,
                                   &call->change->rules, err) ||
        !check_databases(&application, err))
        return NULL;
    json_auto_t *summary = summarise(&application, text);
    json_auto_t *answer = xcheck(json_copy(summary));
    if (!run_tests(&application, answer, err))
        return NULL;
    if (mode == APPLY_FOR_REAL && call->change->rules.count &&
        json_is_true(json_object_get(answer, "passed"))) {
        change_made(call->change, file->name, NULL, json_incref(summary));
        progress_report("bringing it into force", 0, 0);
    }
    return json_incref(answer);
}

json_t *policy_apply(struct call *call, const struct policy_file *file, struct slice text,
                     enum apply_mode mode, struct error *err)
{
    return apply(call, file, text, mode, NULL, err);
}

json_t *policy_try(struct call *call, const struct policy_file *file, struct slice text,
                   struct generation *draft, struct error *err)
{
    return apply(call, file, text, APPLY_DRY_RUN, draft, err);
}
