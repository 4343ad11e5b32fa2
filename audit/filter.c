#include "audit/filter.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"

static const char *const type_names[] = {
    [ENTRY_UNKNOWN] = "",
    [ENTRY_CONNECTION] = "connection",
    [ENTRY_REQUEST] = "request",
    [ENTRY_CONNECTION_RESULT] = "connection-result",
    [ENTRY_REQUEST_RESULT] = "request-result",
    [ENTRY_DNS_QUERY] = "dns",
    [ENTRY_POLICY_ACTION] = "change",
    [ENTRY_POLICY_SYNC] = "sync",
    [ENTRY_SESSION] = "session",
    [ENTRY_SEAL] = "seal",
};

enum {
    OBSERVED = ENTRY_APPROVAL_ALLOW + 1, /* chosen like a decision, though it is a mode */
};

static const char *const decision_names[] = {
    [ENTRY_NO_DECISION] = "",
    [ENTRY_ALLOW] = "allow",
    [ENTRY_DENY] = "deny",
    [ENTRY_APPROVAL_REQUIRED] = "approval-required",
    [ENTRY_APPROVAL_ALLOW] = "approval-allow",
    [OBSERVED] = "observed",
};

const char *audit_type_name(enum entry_type type)
{
    return type_names[type];
}

const char *audit_decision_name(enum entry_decision decision)
{
    return decision_names[decision];
}

static bool refuse_name(struct slice name, const char *const *names, size_t count,
                        struct error *err)
{
    AUTO_BUF struct buf list = {0};
    for (size_t i = 1; i < count; i++)
        buf_printf(&list, "%s%s", i == 1 ? "" : i + 1 < count ? ", " : " or ", names[i]);
    return FAIL_INVALID(err, "'%s' is not known; choose %s", SHOWN(name), buf_string(&list));
}

static bool add_names(const char *list, const char *const *names, size_t count, unsigned *bits,
                      struct error *err)
{
    for (struct slice rest = slice_of(list), name; slice_next(&rest, ',', &name);) {
        size_t i = 1;
        while (i < count && !slice_equal_fold(slice_trim(name), slice_of(names[i])))
            i++;
        if (i == count)
            return refuse_name(name, names, count, err);
        *bits |= FILTER_BIT(i);
    }
    return true;
}

bool audit_filter_add_types(struct audit_filter *filter, const char *names, struct error *err)
{
    return add_names(names, type_names, COUNT_OF(type_names), &filter->types, err);
}

bool audit_filter_add_decisions(struct audit_filter *filter, const char *names, struct error *err)
{
    unsigned bits = 0;
    if (!add_names(names, decision_names, COUNT_OF(decision_names), &bits, err))
        return false;
    filter->decisions |= bits & ~FILTER_BIT(OBSERVED);
    filter->observed = filter->observed || (bits & FILTER_BIT(OBSERVED));
    return true;
}

/* Supplies what RFC 3339 demands and people leave out: the time of day, the seconds, the zone. */
static bool parse_moment(struct slice text, int64_t *time)
{
    const struct slice midnight = SLICE("0000-00-00T00:00:00");
    size_t zone = min_size(text.len, strlen("0000-00-00"));
    while (zone < text.len && !slice_has(SLICE("Zz+-"), text.ptr[zone]))
        zone++;
    struct slice local = slice_trim(slice_head(text, zone)), offset = slice_skip(text, zone);
    if (local.len != strlen("0000-00-00") && local.len != strlen("0000-00-00T00:00") &&
        local.len < midnight.len)
        return false;
    char full[64];
    int length = snprintf(full, sizeof full, "%.*s%.*s%.*s", SLICE_ARG(local),
                          SLICE_ARG(slice_skip(midnight, local.len)),
                          SLICE_ARG(offset.len ? offset : SLICE("Z")));
    return (size_t)length < sizeof full && clock_parse(slice_of(full), time);
}

bool audit_filter_parse_time(struct slice text, int64_t now, bool is_end, int64_t *time,
                             struct error *err)
{
    int64_t ago;
    text = slice_trim(text);
    if (parse_moment(text, time))
        *time += is_end && text.len == strlen("0000-00-00") ? DAY : 0;
    else if (duration_parse(text, &ago, err))
        *time = now - ago;
    else
        return FAIL_INVALID(err,
                            "'%s' is not a time; write a date (2026-10-08), a time "
                            "(2026-10-08T14:30, in UTC, or 2026-10-08T14:30+02:00) or how long "
                            "ago (90m, 2h, 7d)",
                            SHOWN(text));
    *time = *time > 0 ? *time : 1; /* 0 would be no bound */
    return true;
}

static bool has_secret(const struct audit_entry *entry, const char *name)
{
    for (size_t i = 0; i < entry->credential_count; i++) {
        if (slice_equal(entry->credentials[i].name, slice_of(name)))
            return true;
    }
    return false;
}

/* A DNS query has no port, so it matches whatever ports the resource names. */
static bool matches(const struct resource *resource, const struct destination *destination,
                    const struct audit_entry *entry)
{
    return entry->type == ENTRY_DNS_QUERY ? resource_matches_host(resource, &destination->host)
                                          : resource_matches(resource, destination);
}

static bool address_matches(const struct resource *resource, uint16_t port,
                            const struct audit_entry *entry)
{
    struct address address;
    if (!resource_is_addresses(resource) || !address_parse(entry->address, &address))
        return false;
    struct destination dialled = {.port = port};
    host_from_address(&address, &dialled.host);
    return matches(resource, &dialled, entry);
}

static bool has_host(const struct audit_filter *filter, const struct audit_entry *entry)
{
    struct destination asked;
    struct error malformed;
    if (!entry->resource.len || !destination_parse(entry->resource, UINT16_MAX, &asked, &malformed))
        return false;
    for (size_t i = 0; i < filter->host_count; i++) {
        if (matches(&filter->hosts[i], &asked, entry) ||
            address_matches(&filter->hosts[i], asked.port, entry))
            return true;
    }
    return false;
}

static bool has_decision(const struct audit_filter *filter, const struct audit_entry *entry)
{
    return (filter->decisions & FILTER_BIT(entry->decision)) ||
           (filter->observed && entry->observed);
}

bool audit_filter_passes(const struct audit_filter *filter, const struct audit_entry *entry)
{
    return (!filter->since || entry->time >= filter->since) &&
           (!filter->until || entry->time < filter->until) &&
           (!filter->types || (filter->types & FILTER_BIT(entry->type))) &&
           ((!filter->decisions && !filter->observed) || has_decision(filter, entry)) &&
           (!filter->sandbox || slice_equal(entry->sandbox, slice_of(filter->sandbox))) &&
           (!filter->node || slice_equal(entry->hostname, slice_of(filter->node))) &&
           (!filter->secret || has_secret(entry, filter->secret)) &&
           (!filter->host_count || has_host(filter, entry));
}
