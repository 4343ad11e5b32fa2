#include "proxyd/control/org_sync.h"

#include <inttypes.h>
#include <unistd.h>

#include "audit/management.h"
#include "common/clock.h"
#include "common/log.h"
#include "proxyd/control/bundle.h"
#include "proxyd/control/change.h"
#include "proxyd/control/org_state.h"
#include "rules/org_envelope.h"

struct attempt {
    const struct org_state *before;
    struct org_fetch fetch;
    struct org_state *offered; /* holds what was received, once that is verified */
    bool is_new;
    const char *failure;
};

static bool check_settings_held(const struct call *call, struct error *err)
{
    const struct attempt *attempt = call->context;
    return org_state_suits(attempt->before, call->current->settings) ||
           FAIL(err, ERROR_CONFLICT, "org.source or org.key changed meanwhile; try again");
}

/* News of the sync is stored and comes into force, but is no change of policy with a revision. */
static json_t *keep_document(struct call *call, struct error *err)
{
    struct generation *draft = call->change->draft;
    call->change->refreshes = true;
    return org_state_renew(call->db, draft, draft->org, err) && db_commit(call->db, err)
               ? JSON_PACK("{}")
               : NULL;
}

static json_t *replace_document(struct call *call, struct error *err)
{
    struct attempt *attempt = call->context;
    struct generation *draft = call->change->draft;
    const struct org_document *document = attempt->offered->document;
    if (!org_store_document(call->db, attempt->before->source, document,
                            buf_slice(&attempt->fetch.received), err) ||
        !org_state_renew(call->db, draft, attempt->offered, err) ||
        !org_state_settle(call->db, draft, err) ||
        (document->settings && !bundle_check_extra_roots(draft->settings, err)))
        return NULL;
    const struct settings *started_with = call->control->started_with;
    const char *key = started_with ? settings_restart_key(started_with, draft->settings) : NULL;
    if (key)
        log_warning("%s takes effect only at start; restart proxyd to apply it", key);
    change_made(call->change, document->org, NULL,
                JSON_PACK("{s:I, s:s}", "serial", (json_int_t)document->serial, "digest",
                          document->digest));
    return JSON_PACK("{}");
}

static json_t *store_success(struct call *call, struct error *err)
{
    struct attempt *attempt = call->context;
    const char *source = attempt->before->source;
    const struct org_document *offered = attempt->offered ? attempt->offered->document : NULL;
    const char *version = offered ? attempt->fetch.version : attempt->fetch.known_version;
    if (!check_settings_held(call, err) ||
        (offered && !org_store_check_serial(call->db, source, offered, err)) ||
        !org_store_confirmation(call->db, source, version, call->now, err))
        return NULL;
    const struct org_document *held = call->current->org->document;
    attempt->is_new = offered && (!held || strcmp(held->digest, offered->digest) != 0);
    if (attempt->is_new)
        return replace_document(call, err);
    /* The same document may come under another signature, or from a source that has moved. */
    if (offered &&
        !org_store_document(call->db, source, offered, buf_slice(&attempt->fetch.received), err))
        return NULL;
    return keep_document(call, err);
}

static json_t *store_failure(struct call *call, struct error *err)
{
    const struct attempt *attempt = call->context;
    if (!check_settings_held(call, err) ||
        !org_store_failure(call->db, attempt->before->source, attempt->failure, call->now, err))
        return NULL;
    return keep_document(call, err);
}

static bool run_step(struct control *control, operation_fn *step, struct attempt *attempt,
                     uid_t caller, struct error *err)
{
    const struct operation operation = {"org.sync", step, OPERATION_CHANGES};
    json_auto_t *answer = control_run_with(control, &operation, attempt, caller, err);
    return answer != NULL;
}

static void record(struct control *control, struct audit_sync sync,
                   const struct org_document *document)
{
    struct error err;
    struct generation *current = control_current(control);
    sync.time = clock_wall();
    sync.policy_revision = current->revision;
    if (document) {
        sync.serial = document->serial;
        sync.digest = document->digest;
    }
    if (!audit_record_sync(control->audit, &sync, &err))
        log_error("a sync of the organisation policy was not recorded: %s", err.message);
    generation_unref(current);
}

static void report_failure(struct control *control, struct attempt *attempt, uid_t caller,
                           const struct error *cause)
{
    struct error err;
    bool refused = attempt->offered || cause->code == ERROR_INVALID;
    const struct audit_sync sync = {.outcome = refused ? "refused" : "failed",
                                    .source = attempt->before->source,
                                    .reason = cause->message};
    attempt->failure = cause->message;
    if (control->daemon)
        log_warning("organisation policy %s: %s", sync.outcome, cause->message);
    if (!run_step(control, store_failure, attempt, caller, &err) && err.code != ERROR_CONFLICT)
        log_error("the failure of a sync was not stored: %s", err.message);
    record(control, sync, attempt->offered ? attempt->offered->document : NULL);
}

static const char *report_success(struct control *control, const struct attempt *attempt,
                                  bool noteworthy)
{
    const struct org_state *holder = attempt->offered ? attempt->offered : attempt->before;
    const struct audit_sync sync = {.outcome = attempt->is_new ? "accepted" : "unchanged",
                                    .source = attempt->before->source};
    if (attempt->is_new && control->daemon)
        log_info("the policy of %s is in force, at serial %" PRId64, holder->document->org,
                 holder->document->serial);
    if (attempt->is_new || noteworthy)
        record(control, sync, holder->document);
    return sync.outcome;
}

static bool receive(struct attempt *attempt, struct error *err)
{
    const struct org_state *before = attempt->before;
    if (!org_source_fetch(&attempt->fetch, err))
        return false;
    if (attempt->fetch.unchanged)
        return true;
    struct org_document *document =
        org_envelope_open(buf_slice(&attempt->fetch.received), before->source, before->key, err);
    if (document)
        attempt->offered = org_state_new(document);
    return document != NULL;
}

static const char *sync_generation(struct control *control, const struct generation *current,
                                   struct org_feed *feed, uid_t caller, bool asked,
                                   struct error *err)
{
    const char *outcome = NULL;
    struct attempt attempt = {
        .before = current->org,
        .fetch = {current->settings, current->org->version, &control->sync_cancelled, feed},
    };
    bool recovers = current->org->failure || clock_wall() >= org_state_stale_at(current);
    if (receive(&attempt, err) && run_step(control, store_success, &attempt, caller, err))
        outcome = report_success(control, &attempt, asked || recovers);
    else if (!atomic_load(&control->sync_cancelled))
        report_failure(control, &attempt, caller, err);
    org_state_unref(attempt.offered);
    buf_free(&attempt.fetch.received);
    return outcome;
}

const char *org_sync(struct control *control, uid_t caller, struct error *err)
{
    const char *outcome = NULL;
    pthread_mutex_lock(&control->sync_lock);
    struct generation *current = control_current(control);
    if (current->org)
        outcome = sync_generation(control, current, NULL, caller, true, err);
    else
        error_set(err, ERROR_CONFLICT,
                  "there is no organisation policy to refresh; set org.source to have one");
    generation_unref(current);
    pthread_mutex_unlock(&control->sync_lock);
    return outcome;
}

bool org_sync_scheduled(struct control *control, const struct org_state *tried,
                        struct org_feed *feed)
{
    struct error reported;
    pthread_mutex_lock(&control->sync_lock);
    struct generation *current = control_current(control);
    bool ok = current->org && org_state_suits(tried, current->settings) &&
              sync_generation(control, current, feed, getuid(), false, &reported);
    generation_unref(current);
    pthread_mutex_unlock(&control->sync_lock);
    return ok;
}

static json_t *lapse(struct call *call, struct error *err)
{
    (void)err;
    call->change->refreshes = true;
    return JSON_PACK("{}");
}

bool org_sync_lapse(struct control *control, struct error *err)
{
    if (!run_step(control, lapse, NULL, getuid(), err))
        return false;
    struct generation *current = control_current(control);
    if (current->org && clock_wall() >= org_state_stale_at(current)) {
        log_error(ORG_STALE_REASON);
        record(control,
               (struct audit_sync){.outcome = "expired",
                                   .source = current->org->source,
                                   .reason = ORG_STALE_REASON},
               current->org->document);
    }
    generation_unref(current);
    return true;
}
