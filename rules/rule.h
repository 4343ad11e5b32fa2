/* A rule. It never changes once made, and any thread may hold and drop references. */
#pragma once

#include <stdatomic.h>

#include "common/json.h"
#include "rules/resource.h"

#define RULE_ID_SIZE 129

/* In the order in which matching rules are reported. The store keeps these numbers, and the next.
 */
enum rule_source {
    RULE_ORG,
    RULE_KIT,
    RULE_LOCAL,  /* added for one sandbox */
    RULE_GLOBAL, /* the preset, and rules added for every sandbox */
};

enum created_via {
    CREATED_VIA_DEFAULT, /* a preset */
    CREATED_VIA_ADDED,
    CREATED_VIA_PROVISIONED,
    CREATED_VIA_APPROVAL,
};

struct provenance {
    enum rule_source source; /* RULE_GLOBAL becomes RULE_LOCAL if the rule names a sandbox */
    enum created_via created_via;
    int64_t age; /* lower is older, and no two rules in force share one; the store assigns it */
    const char *policy; /* a policy file's name, "kit:NAME", an organisation policy's, or NULL */
};

#define PROVENANCE_ADDED ((struct provenance){RULE_GLOBAL, CREATED_VIA_ADDED, 0})

struct strings {
    const char *const *items;
    size_t count;
};

struct rule {
    atomic_uint references;
    bool deny;
    bool tcp, udp;
    bool private;
    bool id_given;   /* rather than drawn when it was read */
    int64_t expires; /* wall time, or 0 */
    struct provenance provenance;
    const char *label; /* "local:ID" */
    const char *id;
    const char *name;         /* the id, unless it was given one */
    const char *sandbox;      /* NULL if it applies to every sandbox */
    struct strings resources; /* canonical, distinct, and at least one */
    struct strings methods;   /* empty in a host rule, like the next two */
    struct strings paths;
    struct strings query;
    struct strings except; /* in a host deny only */
    struct terms *terms;   /* see terms.h; NULL for most rules */
};

/* Reads a rule as a policy file writes it: `decision` and `resources`, and optionally `id`, `name`,
 * `sandbox`, `protocols`, `methods`, `paths`, `query`, `private`, `except` and `expires`. Without
 * an id it gets a UUID. Whether the sandbox exists is the caller's to check. */
MUST_CHECK struct rule *rule_from_json(const json_t *object, struct provenance provenance,
                                       struct error *err);

/* `model` is a rule's struct with some members changed. Its lists are not checked again. */
MUST_CHECK struct rule *rule_copy(const struct rule *model, struct error *err);

/* The form that rule_from_json reads. */
MUST_CHECK json_t *rule_to_definition(const struct rule *rule);

/* An element of `policyctl ls --json`. */
MUST_CHECK json_t *rule_to_json(const struct rule *rule);

struct rule *rule_ref(const struct rule *rule);
void rule_unref(struct rule *rule); /* takes NULL */

static inline bool rule_is_http(const struct rule *rule)
{
    return rule->methods.count > 0;
}

bool rule_covers_method(const struct rule *rule, struct slice method);

/* The parsed form of one of its resources. */
void rule_resource(const struct rule *rule, size_t index, struct resource *resource);

/* Reads a resource and gives the text under which a rule would hold it. */
MUST_CHECK bool rule_resource_text(struct slice typed, char out[RESOURCE_TEXT_SIZE],
                                   struct error *err);

/* Whether `a` is reported rather than `b` when both match: by source, then the older. */
bool rule_precedes(const struct rule *a, const struct rule *b);

/* What whoever adds the rule should be warned of, or NULL. */
const char *rule_warning(const struct rule *rule);

/* "local", "kit" or "org". */
const char *rule_origin(const struct rule *rule);

/* "allow" or "deny". */
const char *rule_decision(const struct rule *rule);

/* "default", "added", "provisioned" or "approval". */
const char *created_via_name(enum created_via created_via);

/* Whether it is one of the methods that every HTTP server knows, or ANY, in capitals. */
bool method_is_usual(struct slice method);

/* The usual method of which this one looks like a mistyping, or NULL. */
const char *method_likely_meant(const char *method);
