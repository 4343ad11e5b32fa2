/* The table of routes. docs/openapi.yaml describes each row. */
#pragma once

#include "proxyd/api/connection.h"
#include "proxyd/http/message.h"

struct api_request {
    struct api_connection *connection;
    const struct http_head *head;
    json_t *arguments; /* see arguments.h */
};

/* Takes over the connection, on the connection's own thread, for as long as it likes. True: it has
 * replied by itself, and no more requests are read; the descriptor then closes, so one that must
 * keep the connection keeps a copy. False: it has sent nothing, and `err` is the reply. */
typedef bool api_take_fn(const struct api_request *request, struct error *err);

struct api_route {
    const char *method;
    const char *path;      /* a segment {KEY} stands for any, and becomes that argument */
    const char *operation; /* which gets the arguments */
    api_take_fn *take;     /* in place of an operation */
    char *(*choose)(json_t *arguments); /* or else this names one, for the caller to free */
};

/* The first row that fits, or NULL. */
const struct api_route *api_find_route(const struct http_head *head);

/* Why none fits. `methods` gets those that the path does take, for an Allow field. */
void api_explain_no_route(const struct http_head *head, struct buf *methods, struct error *err);

/* Runs the operation of a row that has no `take`, as control_call_in_full does. */
MUST_CHECK json_t *api_run_route(const struct api_route *route, const struct api_request *request,
                                 json_t **particulars, struct error *err);
