#include "authorizer/verdict.h"

#include "rules/rule.h"

static const struct {
    const char *name, *reason;
} kinds[] = {
    [DENY_ERROR] = {"error", "the decision could not be made"},
    [DENY_EXPLICIT] = {"explicit", "Denied by a rule"},
    [DENY_IMPLICIT] = {"implicit", "no matching allow rule (default deny)"},
    [DENY_GUARD] = {"guard", "the address is internal"},
    [DENY_MALFORMED] = {"malformed", "the request is malformed"},
    [DENY_MISMATCH] = {"mismatch", "the names on this connection disagree"},
    [DENY_UNINSPECTABLE] = {"uninspectable", "the traffic must be inspected, but is not HTTP"},
    [DENY_APPROVAL] = {"approval", "the organisation policy asks for an approval"},
    [DENY_DISABLED] = {"disabled", "UDP is not relayed"},
    [DENY_THROTTLED] = {"throttled", "this sandbox wrote much of the last hour's audit records, "
                                     "and the disk has less free than audit.reserve"},
};

static const struct {
    const char *allowed, *denied;
} source_reasons[] = {
    [RULE_ORG] = {"Allowed by org policy", "Denied by org policy"},
    [RULE_KIT] = {"Allowed by kit rule", "Denied by kit rule"},
    [RULE_LOCAL] = {"Allowed by local rule", "Denied by local rule"},
    [RULE_GLOBAL] = {"Allowed by local rule", "Denied by local rule"},
};

const char *deny_kind_name(enum deny_kind kind)
{
    return kinds[kind].name;
}

const char *verdict_rule(const struct verdict *verdict)
{
    return verdict->rule ? verdict->rule->label : NULL;
}

const char *verdict_origin(const struct verdict *verdict)
{
    return verdict->rule ? rule_origin(verdict->rule) : NULL;
}

const char *verdict_reason(const struct verdict *verdict)
{
    const struct rule *rule = verdict->rule;
    if (verdict->detail)
        return verdict->detail;
    if (verdict->observed)
        return "no matching allow rule, but let through in observe mode";
    if (verdict->allowed)
        return rule ? source_reasons[rule->provenance.source].allowed : "Allowed";
    if (rule && verdict->kind == DENY_EXPLICIT)
        return source_reasons[rule->provenance.source].denied;
    return kinds[verdict->kind].reason;
}
