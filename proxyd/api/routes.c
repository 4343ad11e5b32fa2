#include "proxyd/api/routes.h"

#include "common/alloc.h"
#include "common/text.h"
#include "proxyd/api/arguments.h"
#include "proxyd/api/events.h"
#include "proxyd/takeover/handover.h"

static bool take_lease(const struct api_request *request, struct error *err)
{
    struct api_connection *connection = request->connection;
    const struct lease_request lease = {request->arguments, &connection->passed, connection->fd,
                                        connection->uid};
    json_t *answer = leases_open(connection->services->leases, &lease, err);
    if (answer)
        api_answer(connection, answer);
    return answer != NULL;
}

static bool take_handover(const struct api_request *request, struct error *err)
{
    struct api_connection *connection = request->connection;
    if (!handover_begin(connection->services->handover, request->arguments, &connection->passed,
                        err))
        return false;
    api_answer(connection, xcheck(json_object()));
    return true;
}

static char *choose_by_path(json_t *arguments)
{
    char *operation = xslicedup(json_slice(json_object_get(arguments, "operation")));
    json_object_del(arguments, "operation");
    return operation;
}

static char *choose_kind_of_secret(json_t *arguments)
{
    /* `host` is the flag's name. Only set_custom can refuse it with the right key. */
    bool custom = json_object_get(arguments, "hosts") || json_object_get(arguments, "host");
    return xstrdup(custom ? "secrets.set_custom" : "secrets.set");
}

static const struct api_route routes[] = {
    {"GET", "/v1/sandboxes", "sandboxes.list"},
    {"GET", "/v1/sandboxes/{name}", "sandboxes.inspect"},
    {"PUT", "/v1/sandboxes/{name}", "sandboxes.put"},
    {"PATCH", "/v1/sandboxes/{name}", "sandboxes.set"},
    {"DELETE", "/v1/sandboxes/{name}", "sandboxes.remove"},
    {"GET", "/v1/sandboxes/{name}/env", "sandboxes.env"},
    {"GET", "/v1/rules", "rules.list"},
    {"POST", "/v1/rules", "rules.add"},
    {"GET", "/v1/rules/{id}", "rules.inspect"},
    {"DELETE", "/v1/rules/{id}", "rules.remove"},
    {"GET", "/v1/secrets", "secrets.list"},
    {"POST", "/v1/secrets", .choose = choose_kind_of_secret},
    {"DELETE", "/v1/secrets/{name}", "secrets.remove"},
    {"GET", "/v1/check", "check"},
    {"POST", "/v1/check", "check"},
    {"GET", "/v1/log", "log"},
    {"GET", "/v1/approvals", "approvals.list"},
    {"GET", "/v1/approvals/{id}", "approvals.inspect"},
    {"POST", "/v1/approvals/{id}", "approvals.respond"},
    {"GET", "/v1/status", "status"},
    {"GET", "/v1/events", NULL, events_stream},
    {"POST", "/v1/operations/" CONTROL_OPEN_LEASE, NULL, take_lease},
    {"POST", "/v1/operations/" TAKEOVER_OPERATION, NULL, take_handover},
    {"POST", "/v1/operations/{operation}", .choose = choose_by_path},
};

const struct api_route *api_find_route(const struct http_head *head)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (http_method_is(head, routes[i].method) && api_path_fits(routes[i].path, head))
            return &routes[i];
    }
    return NULL;
}

void api_explain_no_route(const struct http_head *head, struct buf *methods, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (api_path_fits(routes[i].path, head) && !strstr(buf_string(methods), routes[i].method))
            buf_printf(methods, "%s%s", buf_len(methods) ? ", " : "", routes[i].method);
    }
    if (buf_len(methods))
        error_set(err, ERROR_INVALID, "'%s' does not take %s; use %s", SHOWN(api_path(head)),
                  SHOWN(head->method), buf_string(methods));
    else
        error_set(err, ERROR_NOT_FOUND, "there is no route '%s'; docs/control.md lists them",
                  SHOWN(api_path(head)));
}

json_t *api_run_route(const struct api_route *route, const struct api_request *request,
                      json_t **particulars, struct error *err)
{
    const struct api_connection *connection = request->connection;
    AUTO_FREE char *chosen = route->choose ? route->choose(request->arguments) : NULL;
    return control_call_in_full(connection->services->control, chosen ? chosen : route->operation,
                                request->arguments, connection->uid, particulars, err);
}
