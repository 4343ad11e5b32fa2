/* The steps of the decision that each request goes through. */
#pragma once

#include "authorizer/methods.h"
#include "rules/path.h"
#include "rules/rule.h"

/* What request_match gives if a regular expression reached its limit. */
#define REQUEST_MATCH_FAILED (~0U)

/* OPTIONS * asks about the server as a whole, and is judged as its root. */
static inline struct slice request_judged_target(const struct http_question *request)
{
    return slice_equal(request->target, SLICE("*")) ? SLICE("/") : request->target;
}

/* A bit for each of `methods` with which the HTTP rule matches the target. `path` is the target
 * under one reading, folded if the rule is a deny. */
unsigned request_match(const struct rule *rule, const struct methods *methods, struct slice target,
                       const struct path *path);
