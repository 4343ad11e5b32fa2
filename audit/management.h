/* Records of what operators and the daemon did. Each is in the file when the call returns. */
#pragma once

#include <sys/types.h>

#include "audit/writer.h"

struct audit_action {
    int64_t time;
    const char *operation; /* such as "rules.add" */
    const char *subject;   /* a rule's id, a sandbox's or secret's name, a setting; or NULL */
    const char *sandbox;   /* the one that it concerns, or NULL */
    const json_t *details; /* an object that holds no secret, or NULL */
    uid_t caller;
    uint64_t policy_revision; /* once the change is made */
};

/* `policy_action`. */
MUST_CHECK bool audit_record_action(struct audit_writer *writer, const struct audit_action *action,
                                    struct error *err);

struct audit_sync {
    int64_t time;
    const char *outcome; /* "accepted", "unchanged", "refused", "failed" or "expired" */
    const char *source;
    const char *reason; /* or NULL */
    const char *digest; /* NULL if no document could be read, and then it has no serial */
    int64_t serial;
    uint64_t policy_revision;
};

/* `policy_sync`. */
MUST_CHECK bool audit_record_sync(struct audit_writer *writer, const struct audit_sync *sync,
                                  struct error *err);

enum audit_session_event {
    AUDIT_SESSION_START,
    AUDIT_SESSION_STOP,
};

/* `session`. */
MUST_CHECK bool audit_record_session(struct audit_writer *writer, enum audit_session_event event,
                                     int64_t time, uint64_t policy_revision, struct error *err);

/* `session`, with the number of connections that timeouts.drain cuts. */
MUST_CHECK bool audit_record_drain_timeout(struct audit_writer *writer, uint64_t connections,
                                           int64_t time, uint64_t policy_revision,
                                           struct error *err);

struct audit_loss {
    int64_t time, since;
    uint64_t records;
    uint64_t policy_revision;
};

/* `session`, with the event `records_lost`. */
MUST_CHECK bool audit_record_loss(struct audit_writer *writer, const struct audit_loss *loss,
                                  struct error *err);
