#include "proxyd/api/routes.h"

#include "common/text.h"
#include "proxyd/api/arguments.h"
#include "proxyd/api/events.h"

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

static const struct api_route routes[] = {
    {"GET", "/v1/events", NULL, events_stream},
    {"POST", "/v1/operations/" CONTROL_OPEN_LEASE, NULL, take_lease},
    {"POST", "/v1/operations/{operation}", NULL, NULL},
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
                      struct error *err)
{
    const char *operation = route->operation;
    json_auto_t *named = NULL;
    if (!operation) {
        named = json_incref(json_object_get(request->arguments, "operation"));
        json_object_del(request->arguments, "operation");
        operation = json_string_value(named);
    }
    const struct api_connection *connection = request->connection;
    return control_call(connection->services->control, operation, request->arguments,
                        connection->uid, err);
}
