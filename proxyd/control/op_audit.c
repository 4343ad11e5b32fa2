#include "proxyd/control/op_audit.h"

#include <unistd.h>

#include "audit/filter.h"
#include "audit/management.h"
#include "audit/prune.h"
#include "common/home.h"
#include "common/units.h"
#include "proxyd/control/operations.h"

json_t *op_audit_key(struct call *call, struct error *err)
{
    AUTO_BUF struct buf pem = {0};
    if (!call_read_nothing(call, err))
        return NULL;
    const struct audit_key *key = audit_writer_key(call->control->audit);
    audit_key_append_public(key, &pem);
    return JSON_PACK("{s:s, s:o}", "key_id", key->id, "pem", json_text(buf_slice(&pem)));
}

static bool read_request(const struct call *call, struct prune_request *request, bool *dry_run,
                         struct error *err)
{
    const char *before = NULL, *older_than = NULL, *max_bytes = NULL;
    int64_t through = 0, age;
    if (!JSON_READ(call->request, err, {"before", JSON_KIND_STRING, &before},
                   {"older_than", JSON_KIND_STRING, &older_than},
                   {"max_bytes", JSON_KIND_STRING, &max_bytes},
                   {"through", JSON_KIND_INTEGER, &through}, {"dry_run", JSON_KIND_BOOL, dry_run}))
        return false;
    if ((before != NULL) + (older_than != NULL) + (max_bytes != NULL) != 1)
        return FAIL_INVALID(err, "give one of --before, --older-than and --max-bytes");
    if (through < 0)
        return FAIL_INVALID(err, "'through' is negative; give the number of a seal");
    *request = (struct prune_request){.max_bytes = UINT64_MAX, .through = (uint64_t)through};
    if (before)
        return audit_filter_parse_time(slice_of(before), call->now, false, &request->before, err) ||
               FAIL_PREFIX(err, "--before");
    if (max_bytes)
        return size_parse(slice_of(max_bytes), &request->max_bytes, err) ||
               FAIL_PREFIX(err, "--max-bytes");
    if (!duration_parse(slice_of(older_than), &age, err))
        return FAIL_PREFIX(err, "--older-than");
    request->before = call->now - age;
    return true;
}

static json_t *prune(const struct call *call, struct audit_writer *writer, uint64_t revision,
                     struct error *err)
{
    struct prune_request request;
    bool dry_run = false;
    if (!read_request(call, &request, &dry_run, err))
        return NULL;
    struct audit_action action = {.caller = call->caller, .policy_revision = revision};
    json_t *answer = audit_writer_prune(writer, &request, dry_run ? NULL : &action, err);
    if (answer)
        json_put(answer, "dry_run", json_boolean(dry_run));
    return answer;
}

json_t *op_audit_prune(struct call *call, struct error *err)
{
    return prune(call, call->control->audit, call->current->revision, err);
}

json_t *op_audit_prune_without_store(const char *home, const json_t *request, struct error *err)
{
    int lock = home_lock(home, HOME_COMMAND, HOME_PATIENCE, err);
    if (lock < 0)
        return NULL;
    struct call call = {.request = request, .caller = getuid(), .now = clock_wall()};
    struct audit_writer *writer =
        audit_writer_open(home, AUDIT_MODE_COMMAND, &(struct audit_limits){0}, err);
    json_t *answer = writer ? prune(&call, writer, 0, err) : NULL;
    audit_writer_close(writer);
    close(lock);
    return answer;
}
