#include "proxyd/control/mend.h"

#include "authorizer/explain.h"
#include "authorizer/methods.h"
#include "common/clock.h"
#include "common/quote.h"
#include "proxyd/control/sandbox.h"
#include "rules/path.h"

static void append_flag(struct buf *out, const char *flag, struct slice value)
{
    buf_printf(out, " %s%c", flag, slice_starts_with(value, SLICE("-")) ? '=' : ' ');
    quote_for_shell(out, value);
}

/* The request's own method, and those in override fields, which must pass as well. */
static bool list_methods(const struct http_question *request, struct buf *out)
{
    struct methods methods = {0};
    if (methods_collect(request, &methods))
        return false;
    for (size_t i = 0; i < methods.count; i++) {
        /* A guest that calls its method ANY must not be offered a rule for all methods. */
        if (slice_equal_fold(methods.items[i], SLICE("ANY")))
            return false;
        buf_printf(out, "%s%.*s", i ? "," : "", SLICE_ARG(methods.items[i]));
    }
    return !out->failed;
}

static bool append_request(struct buf *out, const struct http_question *request)
{
    AUTO_BUF struct buf methods = {.cap = 256};
    AUTO_BUF struct buf path = {0};
    if (!list_methods(request, &methods) || !path_literal_pattern(request->target, &path))
        return false;
    append_flag(out, "--method", buf_slice(&methods));
    append_flag(out, "--path", buf_slice(&path));
    return !path.failed;
}

/* Whether the connection was allowed, so that HTTP rules had the last word. */
static bool hinges_on_request(const struct ruling *ruling)
{
    const struct question question = {ruling->sandbox, ruling->destination, ruling->protocol,
                                      clock_wall()};
    return ruling->request && ruling->verdict.kind == DENY_IMPLICIT &&
           authorize_connection(ruling->generation->snapshot, &question).allowed;
}

static void append_each(struct buf *out, const char *flag, struct strings values)
{
    for (size_t i = 0; i < values.count; i++)
        append_flag(out, flag, slice_of(values.items[i]));
}

/* Where only HTTP allows cover the destination, the mend is an HTTP allow too. */
static bool append_http_terms(const struct ruling *ruling, struct buf *out)
{
    if (ruling->verdict.kind != DENY_GUARD)
        return !hinges_on_request(ruling) || append_request(out, ruling->request);
    const struct question question = {ruling->sandbox, ruling->destination, ruling->protocol,
                                      clock_wall()};
    const struct rule *allow = explain_sole_http_allow(ruling->generation->snapshot, &question);
    if (!allow)
        return true;
    if (ruling->request)
        return append_request(out, ruling->request);
    append_each(out, "--method", allow->methods);
    append_each(out, "--path", allow->paths);
    append_each(out, "--query", allow->query);
    return true;
}

static bool is_temporary(const struct ruling *ruling)
{
    const struct sandbox *sandbox =
        ruling->sandbox ? sandbox_find(ruling->generation->sandboxes, ruling->sandbox) : NULL;
    return sandbox && sandbox->temporary;
}

/* Whether an allow needs more than the resource, which is all that `policyctl run` can give. */
static bool needs_terms(const struct ruling *ruling, bool private)
{
    AUTO_BUF struct buf terms = {0};
    return private || !append_http_terms(ruling, &terms) || buf_len(&terms);
}

static bool append_allow(const struct ruling *ruling, bool private, struct buf *out)
{
    char text[RESOURCE_TEXT_SIZE];
    struct resource exact;
    resource_from_destination(ruling->destination, &exact);
    struct slice resource = slice_of(resource_format(&exact, text));
    bool looks_like_flag = slice_starts_with(resource, SLICE("-"));

    bool temporary = is_temporary(ruling);
    if (temporary && !needs_terms(ruling, private)) {
        buf_append_string(out, MEND_RUN_START);
        append_flag(out, "--allow", resource);
        buf_append_string(out, MEND_RUN_END);
        return true;
    }
    buf_append_string(out, "policyctl allow network");
    if (!looks_like_flag) {
        buf_append_byte(out, ' ');
        quote_for_shell(out, resource);
    }
    if (private)
        buf_append_string(out, " --private");
    if (ruling->sandbox && !temporary && strcmp(ruling->sandbox, SANDBOX_DEFAULT) != 0)
        append_flag(out, "--sandbox", slice_of(ruling->sandbox));
    if (!append_http_terms(ruling, out))
        return false;
    if (looks_like_flag)
        buf_printf(out, " -- %.*s", SLICE_ARG(resource));
    return true;
}

/* The setting is replaced as a whole, so the command repeats what it holds. */
static bool append_exemption(const struct ruling *ruling, struct buf *out)
{
    const struct cidr_list *exempt = &ruling->generation->settings->guard_exempt;
    char text[CIDR_TEXT_SIZE];
    buf_append_string(out, "policyctl settings set guard.exempt ");
    for (size_t i = 0; i < exempt->count; i++)
        buf_printf(out, "%s,", cidr_format(&exempt->items[i], text));
    buf_append_string(out, address_format(ruling->address, text));
    return true;
}

static bool append_removal(const struct ruling *ruling, struct buf *out)
{
    const struct rule *deny = ruling->verdict.rule;
    buf_append_string(out, "policyctl rm network");
    append_flag(out, "--id", slice_of(deny->id));
    if (deny->resources.count == 1)
        return true;
    const char *resource = explain_denied_resource(deny, ruling->destination, ruling->address);
    if (resource)
        append_flag(out, "--resource", slice_of(resource));
    return resource != NULL;
}

/* Whether there is an allow in force that the deny overrules. */
static bool hides_active_allow(const struct ruling *ruling)
{
    const struct snapshot *snapshot = ruling->generation->snapshot;
    const struct question question = {ruling->sandbox, ruling->destination, ruling->protocol,
                                      clock_wall()};
    return explain_has_allow(snapshot, &question, ruling->request);
}

/* No local command removes an organisation's deny, or allows what it does not. A kit's deny goes
 * only with the kit, and so with its allows. */
static bool is_removable(const struct ruling *ruling)
{
    const struct rule *deny = ruling->verdict.rule;
    return deny && deny->provenance.source != RULE_ORG && deny->provenance.source != RULE_KIT &&
           (!ruling->generation->org || hides_active_allow(ruling));
}

static bool append_command(const struct ruling *ruling, struct buf *out)
{
    const struct host *host = &ruling->destination->host;
    enum deny_kind kind = ruling->verdict.kind;
    bool is_name = !host->is_address && !host_is_localhost(host);
    enum guard_access access =
        explain_guard(ruling->generation->snapshot, ruling->destination, ruling->address);
    if (access >= GUARD_METADATA)
        return false;
    if (kind == DENY_EXPLICIT)
        return is_removable(ruling) && append_removal(ruling, out);
    /* No allow lets a name reach such an address. */
    if (kind == DENY_GUARD && is_name && access == GUARD_LITERAL)
        return !settings_is_imposed(ruling->generation->settings, "guard.exempt") &&
               append_exemption(ruling, out);
    return (kind == DENY_IMPLICIT || kind == DENY_GUARD) && !ruling->generation->org &&
           append_allow(ruling, is_name && access == GUARD_PRIVATE, out);
}

void mend_append(const struct ruling *ruling, struct buf *out)
{
    size_t start = buf_len(out);
    if (!ruling->verdict.allowed && ruling->destination && ruling->generation &&
        !append_command(ruling, out))
        buf_truncate(out, start);
}
