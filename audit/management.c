#include "audit/management.h"

#include <stdlib.h>
#include <unistd.h>

#include "audit/line.h"
#include "common/alloc.h"
#include "common/clock.h"

static const char *const session_events[] = {
    [AUDIT_SESSION_START] = "start",
    [AUDIT_SESSION_STOP] = "stop",
};

/* Closes the payload and the record. */
static bool finish_and_append(struct audit_writer *writer, struct buf *line, struct error *err)
{
    buf_append(line, SLICE("}}\n"));
    if (line->failed)
        return FAIL(err, ERROR_INTERNAL, "no memory for an audit record");
    return audit_writer_append(writer, buf_slice(line), 1, err);
}

bool audit_record_action(struct audit_writer *writer, const struct audit_action *action,
                         struct error *err)
{
    AUTO_BUF struct buf line = {0};
    line_begin(&line, audit_writer_identity(writer), action->time,
               RECORD_KIND("MANAGEMENT", "policy_action"));
    line_string(&line, MEMBER("sandbox"), action->sandbox);
    line_number(&line, MEMBER("policy_revision"), action->policy_revision);
    line_slice(&line, MEMBER("policy_action") "{\"operation\":", slice_of(action->operation));
    line_string(&line, MEMBER("subject"), action->subject);
    line_number(&line, MEMBER("uid"), action->caller);
    if (action->details) {
        AUTO_FREE char *details =
            xcheck(json_dumps(action->details, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY));
        buf_append_string(&line, MEMBER("details"));
        buf_append_string(&line, details);
    }
    return finish_and_append(writer, &line, err);
}

bool audit_record_sync(struct audit_writer *writer, const struct audit_sync *sync,
                       struct error *err)
{
    AUTO_BUF struct buf line = {0};
    line_begin(&line, audit_writer_identity(writer), sync->time,
               RECORD_KIND("MANAGEMENT", "policy_sync"));
    line_number(&line, MEMBER("policy_revision"), sync->policy_revision);
    line_string(&line, MEMBER("policy_sync") "{\"outcome\":", sync->outcome);
    line_string(&line, MEMBER("source"), sync->source);
    if (sync->digest)
        line_number(&line, MEMBER("serial"), (uint64_t)sync->serial);
    line_string(&line, MEMBER("digest"), sync->digest);
    line_string(&line, MEMBER("reason"), sync->reason);
    return finish_and_append(writer, &line, err);
}

static void begin_session(struct buf *line, struct audit_writer *writer, const char *event,
                          int64_t time, uint64_t policy_revision)
{
    line_begin(line, audit_writer_identity(writer), time, RECORD_KIND("MANAGEMENT", "session"));
    line_number(line, MEMBER("policy_revision"), policy_revision);
    line_string(line, MEMBER("session") "{\"event\":", event);
}

bool audit_record_session(struct audit_writer *writer, enum audit_session_event event, int64_t time,
                          uint64_t policy_revision, struct error *err)
{
    AUTO_BUF struct buf line = {0};
    begin_session(&line, writer, session_events[event], time, policy_revision);
    line_number(&line, MEMBER("pid"), (uint64_t)getpid());
    return finish_and_append(writer, &line, err);
}

bool audit_record_drain_timeout(struct audit_writer *writer, uint64_t connections, int64_t time,
                                uint64_t policy_revision, struct error *err)
{
    AUTO_BUF struct buf line = {0};
    begin_session(&line, writer, "drain_timeout", time, policy_revision);
    line_number(&line, MEMBER("connections"), connections);
    return finish_and_append(writer, &line, err);
}

bool audit_record_loss(struct audit_writer *writer, const struct audit_loss *loss,
                       struct error *err)
{
    AUTO_BUF struct buf line = {0};
    char since[TIMESTAMP_SIZE];
    begin_session(&line, writer, "records_lost", loss->time, loss->policy_revision);
    line_number(&line, MEMBER("lost"), loss->records);
    line_string(&line, MEMBER("since"), clock_format(loss->since, since));
    return finish_and_append(writer, &line, err);
}
