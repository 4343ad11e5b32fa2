/* The steps of `audit report`. */
#pragma once

#include "policyctl/command.h"

/* Reads the records, and writes the page if one is wanted. */
json_t *report_answer(struct invocation *call, struct error *err);
void report_render(const struct invocation *call, const json_t *answer);
