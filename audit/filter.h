/* Which records a reader wants. The zeroed filter passes all, and it owns nothing. */
#pragma once

#include "audit/entry.h"
#include "rules/resource.h"

#define FILTER_BIT(value) (1U << (value))

struct audit_filter {
    const char *sandbox;
    const char *node;   /* a hostname */
    const char *secret; /* the name of one that a request met, injected or not */
    /* Any one must match `resource_id` or, if it stands for addresses, the recorded address. */
    const struct resource *hosts;
    size_t host_count;
    unsigned types; /* a FILTER_BIT for each entry_type; 0 for all */
    /* Likewise for entry_decision. An observed denial is a denial. With these or `observed` set,
     * records that are no decision do not pass. */
    unsigned decisions;
    bool observed;        /* observed denials pass too */
    int64_t since, until; /* since <= time < until; 0 for no bound */
};

bool audit_filter_passes(const struct audit_filter *filter, const struct audit_entry *entry);

/* Each adds the names in a list with commas. */
MUST_CHECK bool audit_filter_add_types(struct audit_filter *filter, const char *names,
                                       struct error *err);
MUST_CHECK bool audit_filter_add_decisions(struct audit_filter *filter, const char *names,
                                           struct error *err);

/* A date, a time, or a duration before `now`. With no zone it is UTC, as records are. A date alone
 * is that day's start, or its end if `is_end`. */
MUST_CHECK bool audit_filter_parse_time(struct slice text, int64_t now, bool is_end, int64_t *time,
                                        struct error *err);

/* As flags and tables spell them: "connection", "approval-required". "" for none or unknown. */
const char *audit_type_name(enum entry_type type);
const char *audit_decision_name(enum entry_decision decision);
