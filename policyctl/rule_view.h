/* How rules look to people. */
#pragma once

#include "policyctl/answer.h"

/* A row for each rule. A terminal gets long lists in brief, and ids only if it has the room. */
void rule_view_table(struct console *console, const json_t *rules);

/* Leaves nothing out. Where a table would be too cramped, each rule gets its details instead. */
void rule_view_wide(struct console *console, const json_t *rules);

void rule_view_details(struct console *console, const json_t *rule);

/* "LEAD DECISION WHAT (SCOPE, rule ID)", for each of the rules. */
void rule_view_lines(struct console *console, const char *lead, const json_t *rules);

/* The same, with a lead that says whether each rule is in force or only stored. */
void rule_view_added(struct console *console, const json_t *rules, bool are_new, bool daemon_runs);
