#include "policyctl/history.h"

#include "common/clock.h"
#include "policyctl/answer.h"
#include "policyctl/audit_input.h"
#include "policyctl/client.h"
#include "proxyd/control/learn_paths.h"
#include "proxyd/control/replay.h"

enum {
    MOST_DESTINATIONS = 10000,
    MOST_REQUESTS = 30000,
    MOST_OPEN_CONNECTIONS = 50000,
    WHOLE_METHOD = 32, /* a record cuts a longer one */
};

#define SHARE_BYTES (8 * MIB)
#define COUNT_LIMIT UINT32_MAX /* for one record */
#define REPLACEMENT_CHARACTER SLICE("\xef\xbf\xbd")

/* Requests have a share of their own, so that a crawl of one host cannot hide the next host. */
struct share {
    size_t decisions, bytes; /* still free */
};

struct history {
    bool one_sandbox;
    json_t *uids;      /* of the sandboxes that exist, by name */
    json_t *decisions; /* by all that tells one from another */
    json_t *unread;    /* by connection id, the decisions of those that have shown no request */
    struct share destinations, requests;
    long long over_limit, of_other_sandboxes;
};

static void add_to(json_t *decision, const char *key, long long count)
{
    json_put(decision, key, json_integer(answer_number(decision, key) + count));
}

static void put_text(json_t *decision, const char *key, struct slice text)
{
    if (text.len)
        json_put(decision, key, json_text(text));
}

static void put_flag(json_t *decision, const char *key, bool set)
{
    if (set)
        json_put(decision, key, json_true());
}

static bool has_passed(const struct audit_entry *entry)
{
    return entry->observed || entry->decision == ENTRY_ALLOW ||
           entry->decision == ENTRY_APPROVAL_ALLOW;
}

static json_t *describe(const struct audit_entry *entry, bool names_sandbox)
{
    const char *type = entry->type == ENTRY_REQUEST     ? "http"
                       : entry->type == ENTRY_DNS_QUERY ? "dns"
                                                        : "network";
    json_t *decision = JSON_PACK("{}");
    if (names_sandbox)
        put_text(decision, "sandbox", entry->sandbox);
    json_put(decision, "target", json_text(entry->resource));
    json_put(decision, "type", json_string(type));
    if (entry->type == ENTRY_REQUEST) {
        json_put(decision, "path", json_text(entry->path));
        json_put(decision, "method", json_text(entry->method));
    }
    const char *outcome = entry->observed ? "observed" : has_passed(entry) ? "allowed" : "denied";
    json_put(decision, "outcome", json_string(outcome));
    put_text(decision, "address", entry->address);
    put_text(decision, "deny_kind", entry->deny_kind);
    put_text(decision, "rule", entry->rule);
    put_flag(decision, "mixed", entry->mixed);
    put_flag(decision, "inexact",
             entry->path_truncated || entry->method.len > WHOLE_METHOD ||
                 slice_find(entry->path, REPLACEMENT_CHARACTER) != SIZE_MAX);
    put_flag(decision, "overridden",
             slice_find(entry->deny_reason, SLICE("method-override")) != SIZE_MAX);
    return decision;
}

/* NULL if there is no room for another. */
static json_t *find_decision(struct history *history, const struct audit_entry *entry,
                             bool names_sandbox)
{
    json_auto_t *decision = describe(entry, names_sandbox);
    AUTO_FREE char *key = xcheck(json_dumps(decision, JSON_COMPACT));
    json_t *known = json_object_get(history->decisions, key);
    struct share *share =
        entry->type == ENTRY_REQUEST ? &history->requests : &history->destinations;
    if (known || !share->decisions || share->bytes < strlen(key))
        return known;
    share->decisions--;
    share->bytes -= strlen(key);
    json_put(history->decisions, key, json_incref(decision));
    return decision;
}

/* A redirected connection's record does not say whether it is inspected, and any tunnel may yet be
 * cut for its first bytes. So each counts as a tunnel until a later record says otherwise. */
static void follow_connection(struct history *history, const struct audit_entry *entry,
                              json_t *decision)
{
    char id[UUID_SIZE];
    bool has_id = entry->connection_id.len && slice_to_string(entry->connection_id, id, sizeof id);
    json_t *opened = has_id ? json_object_get(history->unread, id) : NULL;
    bool is_cut = slice_equal(entry->deny_kind, SLICE("mismatch")) ||
                  slice_equal(entry->deny_kind, SLICE("malformed")) ||
                  slice_equal(entry->deny_kind, SLICE("uninspectable"));
    if (opened && (entry->type == ENTRY_REQUEST || is_cut))
        add_to(opened, "tunnels", -1);
    if (opened && (entry->type == ENTRY_REQUEST || is_cut || entry->end.len))
        json_object_del(history->unread, id);
    if (!decision || entry->type != ENTRY_CONNECTION || !has_passed(entry) ||
        slice_equal(entry->proxy_type, SLICE("forward")))
        return;
    add_to(decision, "tunnels", 1);
    if (json_object_size(history->unread) == MOST_OPEN_CONNECTIONS) {
        AUTO_FREE char *oldest = xstrdup(json_object_iter_key(json_object_iter(history->unread)));
        json_object_del(history->unread, oldest);
    }
    if (has_id)
        json_put(history->unread, id, json_incref(decision));
}

static void take(struct history *history, const struct audit_entry *entry)
{
    char name[SANDBOX_NAME_SIZE], time[TIMESTAMP_SIZE];
    if (entry->type == ENTRY_CONNECTION_RESULT)
        follow_connection(history, entry, NULL);
    /* A throttled sandbox was refused whatever the rules said. */
    if (slice_equal(entry->deny_kind, SLICE("throttled")))
        return;
    /* No rule applies to a client that is no sandbox. */
    if (!entry->decision || !entry->sandbox.len ||
        !slice_to_string(entry->sandbox, name, sizeof name))
        return;
    long long count =
        entry->count < COUNT_LIMIT ? (long long)max_size(entry->count, 1) : COUNT_LIMIT;
    const json_t *uid = json_object_get(history->uids, name);
    if (history->one_sandbox && uid && !slice_equal(json_slice(uid), entry->sandbox_uid)) {
        history->of_other_sandboxes += count;
        return;
    }
    if (!history->one_sandbox && !uid)
        history->of_other_sandboxes += count;
    json_t *decision = find_decision(history, entry, uid != NULL);
    follow_connection(history, entry, decision);
    if (decision)
        recorded_tally(decision, count, clock_format(entry->time, time));
    else
        history->over_limit += count;
}

static bool list_sandboxes(struct invocation *call, json_t *uids, struct error *err)
{
    json_auto_t *request = JSON_PACK("{}");
    json_auto_t *answer = client_call(call, "sandboxes.list", request, err);
    for (size_t i = 0; i < answer_count(answer, "sandboxes"); i++) {
        const json_t *sandbox = json_array_get(json_object_get(answer, "sandboxes"), i);
        json_put(uids, answer_text(sandbox, "name"),
                 json_string(answer_text(sandbox, "sandbox_uid")));
    }
    return answer != NULL;
}

static bool read_records(struct history *history, struct invocation *call, struct error *err)
{
    struct audit_input input = {0};
    bool ok = audit_input_prepare(&input, call, err) && list_sandboxes(call, history->uids, err);
    input.filter.types = FILTER_BIT(ENTRY_CONNECTION) | FILTER_BIT(ENTRY_REQUEST) |
                         FILTER_BIT(ENTRY_DNS_QUERY) | FILTER_BIT(ENTRY_CONNECTION_RESULT);
    ok = ok && audit_input_open(&input, err);
    for (const struct audit_entry *entry; ok && (entry = audit_input_next(&input));)
        take(history, entry);
    audit_input_close(&input);
    return ok;
}

static void add_note(json_t *answer, json_t *note)
{
    if (!json_object_get(answer, "notes"))
        json_put(answer, "notes", JSON_PACK("[]"));
    json_push(json_object_get(answer, "notes"), note);
}

static void explain_gaps(const struct history *history, json_t *answer)
{
    json_put(answer, "over_limit", json_integer(history->over_limit));
    json_put(answer, "of_other_sandboxes", json_integer(history->of_other_sandboxes));
    if (history->over_limit)
        add_note(answer,
                 json_sprintf("this is incomplete: there are too many distinct decisions, and "
                              "%lld went uncounted; narrow it with --since, --until or --host",
                              history->over_limit));
    if (history->of_other_sandboxes)
        add_note(answer,
                 json_sprintf("decisions of %s: %lld",
                              history->one_sandbox
                                  ? "other sandboxes that had this name are passed over"
                                  : "sandboxes that no longer exist are judged by the global rules",
                              history->of_other_sandboxes));
}

json_t *history_call(struct invocation *call, const char *operation, json_t *request,
                     bool one_sandbox, struct error *err)
{
    json_auto_t *uids = JSON_PACK("{}"), *decisions = JSON_PACK("{}"), *unread = JSON_PACK("{}");
    struct history history = {one_sandbox,
                              uids,
                              decisions,
                              unread,
                              {MOST_DESTINATIONS, SHARE_BYTES},
                              {MOST_REQUESTS, SHARE_BYTES}};
    if (!read_records(&history, call, err))
        return NULL;
    json_auto_t *keys = learn_sorted_keys(decisions);
    json_t *sorted = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        json_push(sorted, json_incref(json_object_get(decisions, key)));
    }
    json_put(request, "decisions", sorted);
    json_t *answer = client_call(call, operation, request, err);
    if (answer)
        explain_gaps(&history, answer);
    return answer;
}
