/* A refusal that the operator may answer. The workers call these, so only those that make JSON
 * allocate. */
#pragma once

#include "common/json.h"
#include "proxyd/control/judge.h"
#include "rules/path.h"

#define APPROVAL_ID_SIZE 21
#define APPROVAL_METHODS_SIZE 256

struct approval {
    /* A digest of the sandbox and of what it asked for. So every worker can name the entry in its
     * refusal without asking the others, and repeats fall on one entry. */
    char id[APPROVAL_ID_SIZE];
    const char *sandbox_uid;
    struct slice target;  /* "host:port", or the bare name of a DNS query */
    struct slice methods; /* the request's own and its overrides, with commas; or empty */
    struct slice path;    /* as sent, without the query; empty if `methods` is */
    bool lookup;          /* a DNS query */
    bool gated;           /* an organisation policy asked for it */
    int64_t created_at;
};

/* An approval with the room that its texts need. The path is borrowed from the request. */
struct approval_draft {
    struct approval approval;
    char target[DESTINATION_TEXT_SIZE];
    char methods[APPROVAL_METHODS_SIZE];
};

/* Whether an approval could lift this denial. */
bool approval_can_lift(const struct generation *generation, const struct verdict *verdict);

/* Fills the draft, but for its time, and is true if the ruling leaves an entry. A destination with
 * port 0 stands for a DNS query. */
MUST_CHECK bool approval_from_ruling(const struct ruling *ruling, struct approval_draft *draft);

/* The destination that an entry names. A DNS query's gets `lookup_port`. */
MUST_CHECK bool approval_destination(const struct approval *approval, uint16_t lookup_port,
                                     struct destination *destination, struct error *err);

/* What the entry's connection or request would meet now: the first denial, if it has several
 * methods. What observe mode alone lets through counts as denied. */
MUST_CHECK struct verdict approval_judge(const struct approval *approval,
                                         const struct generation *generation,
                                         const struct question *question);

/* The entry as `approvals.list` gives it. */
json_t *approval_describe(const struct approval *approval, const char *sandbox);

json_t *approval_methods(const struct approval *approval);
