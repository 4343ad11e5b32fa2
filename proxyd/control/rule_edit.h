/* Steps with rules that several operations take. */
#pragma once

#include "proxyd/control/call.h"
#include "rules/store.h"

/* Stores a rule, given as rule_from_json reads it but with commas allowed in its lists, and passes
 * what there is to say about it to the change's notes and warnings. */
MUST_CHECK bool rule_edit_add(struct call *call, const json_t *definition,
                              enum created_via created_via, struct rule_addition *addition,
                              struct error *err);

/* Adds a sandbox's plain "allow" or "deny" of `resources`, unless that is NULL or empty. */
MUST_CHECK bool rule_edit_add_plain(struct call *call, const char *sandbox, const char *decision,
                                    json_t *resources, struct error *err);

/* The one rule in force with this id, label or name. */
MUST_CHECK const struct rule *rule_edit_find(const struct call *call, const char *id_or_name,
                                             struct error *err);
