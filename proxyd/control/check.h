/* One question of `check`, for operations that ask it of a draft. In op_check.c. */
#pragma once

#include "authorizer/authorizer.h"
#include "proxyd/control/call.h"

/* Judged by `call->current`. Whether the request's sandbox exists is the caller's to check. */
MUST_CHECK json_t *check_answer(const struct call *call, const json_t *request, struct error *err);

/* The verdict alone, on a question that is already parsed. `address` and `request` may be NULL. */
MUST_CHECK struct verdict check_verdict(const struct generation *generation,
                                        const struct question *question,
                                        const struct address *address,
                                        const struct http_question *request);
