/* A policy file as YAML that reads back the same, all in ASCII. */
#pragma once

#include "common/json.h"

/* `document` is the answer of "policy.export". */
void policy_text_append(struct buf *out, const json_t *document);

/* The same in parts: all that comes before the first rule, and one rule. */
void policy_text_append_head(struct buf *out, const json_t *name, size_t rule_count);
void policy_text_append_rule(struct buf *out, json_t *rule);

/* One line, whatever the arguments hold. */
void policy_text_comment(struct buf *out, const char *indent, const char *format, ...)
    PRINTF_LIKE(3);
