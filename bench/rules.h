/* The parts of bench-rules, the load test of rule evaluation. */
#pragma once

#include "authorizer/authorizer.h"
#include "authorizer/snapshot.h"
#include "common/arena.h"
#include "rules/path.h"

/* A kind of made-up list. Its entries are numbered, and each has names or addresses of its own. */
struct kind {
    const char *name;
    void (*write_resource)(uint32_t number, struct buf *out);
    void (*write_host)(uint32_t number, struct buf *out); /* one that only this entry covers */
    bool rule_each; /* otherwise a hundred rules share the entries */
    bool http;
};

const struct kind *kind_named(const char *name); /* or NULL */

/* One resource of one rule, ready to be tried. */
struct listed {
    const struct rule *rule;
    struct slice name;
    struct regex *regex;
    struct cidr cidr;
    uint16_t first_port, last_port;
    enum resource_kind kind;
};

struct rule_set {
    const struct kind *kind; /* NULL for a policy file */
    struct rule_changes rules;
    struct listed *entries;
    size_t entry_count;
};

/* A question as it reaches the proxy. */
struct asking {
    const char *sandbox, *method; /* the method is NULL for a connection */
    struct slice authority, path;
};

void rule_set_make(struct rule_set *set, const struct kind *kind, uint32_t entry_count);
MUST_CHECK bool rule_set_read(struct rule_set *set, const char *path, struct error *err);
void rule_set_list_entries(struct rule_set *set);
void rule_set_free(struct rule_set *set);

/* Draws a question about any entry, or about something like one that is not listed. */
struct asking rule_set_draw(const struct rule_set *set, bool hit, struct arena *texts);

/* What the rules say, found by trying every entry. It knows nothing of the guard or of regions.
 * `request` may be NULL. */
struct verdict rule_set_scan(const struct rule_set *set, const struct question *question,
                             const struct http_question *request);
