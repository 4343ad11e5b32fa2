/* The forms in which `audit query` writes records. Each appends whole lines to the output. */
#pragma once

#include "audit/entry.h"
#include "policyctl/console.h"

void query_table_titles(struct console *console);
void query_table_row(struct console *console, const struct audit_entry *entry);

void query_csv_titles(struct console *console);
void query_csv_row(struct console *console, const struct audit_entry *entry);

void query_json_row(struct console *console, const struct audit_entry *entry);

/* As --type and --decision spell them. A later release's type keeps its action_type. */
struct slice query_type_of(const struct audit_entry *entry);
const char *query_decision_of(const struct audit_entry *entry);
