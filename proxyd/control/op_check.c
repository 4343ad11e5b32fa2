#include "authorizer/explain.h"
#include "common/text.h"
#include "credstore/forecast.h"
#include "proxyd/control/check.h"
#include "proxyd/control/judge.h"
#include "proxyd/control/operations.h"
#include "proxyd/control/route.h"
#include "proxyd/control/rule_status.h"
#include "rules/target.h"

struct check {
    const char *target, *sandbox, *method;
    enum protocol protocol;
    bool verbose;

    /* What the destination would be dialled at. None for a name that came without one. */
    struct address addresses[2];
    size_t address_count;
};

static bool read_protocol(const char *text, struct check *check, struct error *err)
{
    check->protocol = strcmp(text, "udp") == 0 ? PROTOCOL_UDP : PROTOCOL_TCP;
    if (check->protocol == PROTOCOL_TCP && strcmp(text, "tcp") != 0)
        return FAIL_INVALID(err, "'%s' is no protocol; give tcp or udp", SHOWN(slice_of(text)));
    return check->protocol == PROTOCOL_TCP || !check->method ||
           FAIL_INVALID(err, "an HTTP check is over tcp; leave out the protocol or the method");
}

static bool read_address(const char *text, struct check *check, struct error *err)
{
    struct host host;
    if (!text)
        return true;
    if (!host_parse(slice_of(text), &host, err) || !host.is_address)
        return FAIL_INVALID(err, "'%s' is no address; write one like 192.0.2.1 or 2001:db8::1",
                            SHOWN(slice_of(text)));
    check->addresses[check->address_count++] = host.address;
    return true;
}

static bool read_check(const json_t *request, struct check *check, struct error *err)
{
    const char *protocol = "tcp";
    const char *address = NULL;
    return JSON_READ(request, err, {"target", JSON_KIND_STRING, &check->target, true},
                     {"sandbox", JSON_KIND_STRING, &check->sandbox},
                     {"protocol", JSON_KIND_STRING, &protocol},
                     {"address", JSON_KIND_STRING, &address},
                     {"method", JSON_KIND_STRING, &check->method},
                     {"verbose", JSON_KIND_BOOL, &check->verbose}) &&
           read_protocol(protocol, check, err) && read_address(address, check, err);
}

/* A literal and localhost are never looked up, so their addresses are known. */
static bool settle_addresses(const struct host *host, struct check *check, struct error *err)
{
    static const struct address loopbacks[] = {{{[10] = 0xff, 0xff, 127, 0, 0, 1}}, {{[15] = 1}}};
    if (!host->is_address && !host_is_localhost(host))
        return true;
    if (check->address_count) {
        bool agrees = host->is_address ? address_equal(&check->addresses[0], &host->address)
                                       : address_is_loopback(&check->addresses[0]);
        return agrees || FAIL_INVALID(err, "%s is never resolved; leave out --address", host->text);
    }
    if (host->is_address) {
        check->addresses[check->address_count++] = host->address;
    } else {
        memcpy(check->addresses, loopbacks, sizeof loopbacks);
        check->address_count = COUNT_OF(loopbacks);
    }
    return true;
}

/* The connection, its addresses, then the request. */
static void decide(struct ruling *ruling, const struct question *question, struct check *check)
{
    const struct generation *generation = ruling->generation;
    ruling->verdict = judge_connection(generation, question);
    if (question->protocol == PROTOCOL_TCP &&
        route_leaves_name(generation->settings, &question->destination->host))
        check->address_count = 0;
    if (check->address_count)
        ruling->address = &check->addresses[0];
    if (ruling->verdict.allowed && check->address_count)
        ruling->verdict =
            judge_addresses(generation, question, check->addresses, &check->address_count);
    if (ruling->verdict.allowed && ruling->request) {
        bool inspect = ruling->verdict.inspect;
        ruling->verdict = authorize_request(generation->snapshot, question, ruling->request);
        ruling->verdict.inspect = inspect;
    }
}

struct verdict check_verdict(const struct generation *generation, const struct question *question,
                             const struct address *address, const struct http_question *request)
{
    struct ruling ruling = {.generation = generation, .request = request};
    struct check check = {0};
    if (address)
        check.addresses[check.address_count++] = *address;
    decide(&ruling, question, &check);
    return ruling.verdict;
}

static json_t *list_matches(const struct ruling *ruling, const struct question *question)
{
    json_t *matches = JSON_PACK("[]");
    if (!ruling->destination)
        return matches;
    struct rule_list found =
        explain_matches(ruling->generation->snapshot, question, ruling->request, ruling->address);
    AUTO_FREE const struct rule **rules = found.items;
    for (size_t i = 0; i < found.count; i++)
        json_push(matches, rule_with_status(ruling->generation->snapshot, rules[i]));
    return matches;
}

/* Only where there is a choice: a parent is set, and it carries no UDP. */
static void add_route(json_t *answer, const struct ruling *ruling)
{
    const struct settings *settings = ruling->generation->settings;
    if (!ruling->verdict.allowed || !settings->upstream_proxy.kind ||
        ruling->protocol != PROTOCOL_TCP)
        return;
    bool by_parent = route_parent(settings, &ruling->destination->host) != NULL;
    json_put(answer, "route", json_string(by_parent ? "parent" : "direct"));
}

static void add_credentials(json_t *answer, const struct ruling *ruling,
                            const struct target *target)
{
    if (!ruling->request || !ruling->destination)
        return;
    struct fields none = {0};
    const struct inject_request request = {
        .sandbox = ruling->sandbox,
        .destination = ruling->destination,
        .tls = target->scheme != SCHEME_HTTP,
        .method = ruling->request->method,
        .fields = &none,
        .target = ruling->request->target.len ? ruling->request->target : SLICE("/"),
        .observed = ruling->verdict.observed,
    };
    json_auto_t *credentials =
        forecast_credentials(ruling->generation->keyring, &request,
                             ruling->verdict.allowed ? NULL : "the request is denied");
    if (json_array_size(credentials))
        json_put(answer, "credentials", json_incref(credentials));
}

json_t *check_answer(const struct call *call, const json_t *request, struct error *err)
{
    struct check check = {0};
    if (!read_check(request, &check, err))
        return NULL;
    struct target target;
    struct error fault;
    struct http_question http = {.method = slice_of(check.method)};
    const struct question question = {check.sandbox, &target.destination, check.protocol,
                                      call->now};
    struct ruling ruling = {
        .generation = call->current,
        .sandbox = check.sandbox,
        .target = slice_of(check.target),
        .protocol = check.protocol,
        .request = check.method ? &http : NULL,
    };
    if (target_parse(ruling.target, &target, &fault)) {
        if (!settle_addresses(&target.destination.host, &check, err))
            return NULL;
        ruling.destination = &target.destination;
        http.target = target.path_and_query;
        decide(&ruling, &question, &check);
        /* A client sends an http:// URL in absolute form, which is inspected on any port. */
        ruling.verdict.inspect |= target.scheme == SCHEME_HTTP;
        ruling.verdict.inspect |= check.protocol == PROTOCOL_TCP &&
                                  call->current->settings->tls_inspect.index == INSPECT_ALL;
    } else {
        ruling.verdict = (struct verdict){.kind = DENY_MALFORMED, .detail = fault.message};
    }
    json_t *answer = xcheck(ruling_to_json(&ruling));
    add_route(answer, &ruling);
    add_credentials(answer, &ruling, &target);
    if (check.verbose)
        json_put(answer, "matches", list_matches(&ruling, &question));
    return answer;
}

static json_t *answer_check(const struct call *call, const json_t *request, struct error *err)
{
    const char *sandbox = json_string_value(json_object_get(request, "sandbox"));
    return call_check_scope(call, sandbox, err) ? check_answer(call, request, err) : NULL;
}

json_t *op_check(struct call *call, struct error *err)
{
    return answer_check(call, call->request, err);
}

static json_t *parse_line(struct slice line, struct error *err)
{
    if (slice_starts_with(line, SLICE("["))) {
        error_set(err, ERROR_INVALID,
                  "this is a JSON array; write one object a line, as `jq -c '.[]'` does");
        return NULL;
    }
    json_t *request = json_parse(line, err);
    if (!request && slice_has(line, '\r'))
        error_set(err, ERROR_INVALID, "the lines end in CR alone; end each with LF or CRLF");
    return request;
}

json_t *op_check_batch(struct call *call, struct error *err)
{
    json_t *lines = NULL;
    if (!JSON_READ(call->request, err, {"lines", JSON_KIND_STRINGS, &lines, true}))
        return NULL;
    json_t *answers = JSON_PACK("[]");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        struct error fault;
        json_auto_t *request = parse_line(json_slice(json_array_get(lines, i)), &fault);
        json_t *answer = request ? answer_check(call, request, &fault) : NULL;
        json_push(answers, answer ? answer : control_error_to_json(&fault));
    }
    return JSON_PACK("{s:o}", "answers", answers);
}
