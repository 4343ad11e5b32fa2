/* Snapshots from JSON, and questions as `check` would ask them. */
#pragma once

#include "authorizer/explain.h"
#include "tests/unit/quoted_json.h"

struct asked {
    const char *target;
    const char *sandbox, *address, *method; /* each may be NULL */
    const struct fields *fields;
    bool udp;
};

struct snapshot *snapshot_of(const json_t *rules, const struct snapshot_options *options);

struct address address_of(const char *text);

struct verdict ask(const struct snapshot *snapshot, struct asked asked);

/* "tunnel", "inspect", or the kind of the denial. */
const char *outcome_of(struct verdict verdict);
