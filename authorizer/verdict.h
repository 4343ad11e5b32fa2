/* The answer to a question. The zeroed verdict denies. */
#pragma once

#include "common/base.h"

struct rule;

enum deny_kind {
    DENY_ERROR,
    DENY_EXPLICIT,
    DENY_IMPLICIT,
    DENY_GUARD,
    DENY_MALFORMED,
    DENY_MISMATCH,
    DENY_UNINSPECTABLE,
    DENY_DISABLED,
    DENY_APPROVAL,  /* its rule is the one whose policy asks for it */
    DENY_THROTTLED, /* by audit.reserve, and not by policy */
    DENY_KIND_COUNT,
};

struct verdict {
    bool allowed;
    bool inspect;            /* allowed only as HTTP whose requests are each judged */
    bool observed;           /* allowed only by observe mode; `kind` is what it would have been */
    bool approved;           /* allowed because an approval satisfied an organisation policy */
    enum deny_kind kind;     /* when it is not allowed */
    const struct rule *rule; /* the one that decided, or NULL; lives as long as the snapshot */
    const char *detail;      /* the cause, where the kind and the rule do not tell it; or NULL */
};

/* "explicit" and so on. */
const char *deny_kind_name(enum deny_kind kind);

/* The rule as checks and records give it ("local:ID"), and its origin ("local"). NULL without a
 * rule. Neither formats anything, since each record needs them. */
const char *verdict_rule(const struct verdict *verdict);
const char *verdict_origin(const struct verdict *verdict);

/* The sentence for people: "Denied by local rule", "no matching allow rule (default deny)", or the
 * detail. Never NULL. */
const char *verdict_reason(const struct verdict *verdict);
