#include "policyctl/report/remedy.h"

#include "audit/summary.h"
#include "common/quote.h"
#include "proxyd/control/lease_name.h"
#include "rules/path.h"
#include "rules/resource.h"

/* A denied DNS query names no port, and is asked about as `check` would. */
#define ASSUMED_PORT 443

static void append_flag(struct buf *out, const char *flag, struct slice value)
{
    buf_printf(out, " %s%c", flag, slice_starts_with(value, SLICE("-")) ? '=' : ' ');
    quote_for_shell(out, value);
}

static bool is_within(struct slice text, char low, char high)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] < low || text.ptr[i] > high)
            return false;
    }
    return true;
}

/* A guest's method or path must not widen the rule, as ANY, a list or a wildcard would. */
static bool append_request(struct buf *out, struct slice method, struct slice path)
{
    AUTO_BUF struct buf pattern = {0};
    if (!is_within(method, 'A', 'Z') || slice_equal(method, SLICE("ANY")) ||
        path.len >= LEDGER_PART_LIMIT || !is_within(path, '!', '~') ||
        !path_literal_pattern(path, &pattern))
        return false;
    append_flag(out, "--method", method);
    append_flag(out, "--path", buf_slice(&pattern));
    return !pattern.failed;
}

static bool append_command(struct buf *out, const struct slice *parts)
{
    struct destination destination;
    struct resource exact;
    struct error ignored;
    char text[RESOURCE_TEXT_SIZE];
    struct slice kind = parts[DENIAL_KIND], sandbox = parts[DENIAL_SANDBOX];
    bool implicit = slice_equal(kind, SLICE("implicit"));
    if (slice_equal(kind, SLICE("approval"))) {
        buf_append_string(out, "policyctl approval ls");
        return true;
    }
    if (!implicit && !slice_equal(kind, SLICE("explicit")) && !slice_equal(kind, SLICE("guard")))
        return false;
    if (!sandbox.len ||
        !destination_parse(parts[DENIAL_RESOURCE], ASSUMED_PORT, &destination, &ignored))
        return false;
    resource_from_destination(&destination, &exact);
    resource_format(&exact, text);

    /* No local allow overrules an organisation, and an address may be a guarded one. */
    bool allows = implicit && !parts[DENIAL_ORGANISATION].len && !destination.host.is_address;
    bool looks_like_flag = text[0] == '-';
    buf_printf(out, "policyctl %s network", allows ? "allow" : "check");
    if (!looks_like_flag) {
        buf_append_byte(out, ' ');
        quote_for_shell(out, slice_of(text));
    }
    /* A run's sandbox goes with it, and the next run has the global rules. */
    if (!slice_equal(sandbox, SLICE("default")) && !lease_name_is_temporary(sandbox))
        append_flag(out, "--sandbox", sandbox);
    if (allows && parts[DENIAL_METHOD].len &&
        !append_request(out, parts[DENIAL_METHOD], parts[DENIAL_PATH]))
        return false;
    if (looks_like_flag) {
        buf_append_string(out, " -- ");
        quote_for_shell(out, slice_of(text));
    }
    return true;
}

void remedy_append(struct buf *out, const struct ledger_key *denial)
{
    size_t start = buf_len(out);
    if (!append_command(out, denial->parts) ||
        !is_within(slice_skip(buf_slice(out), start), ' ', '~'))
        buf_truncate(out, start);
}
