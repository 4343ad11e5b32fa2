/* The destinations that a secret may go to. */
#pragma once

#include "common/json.h"
#include "rules/resource.h"

struct binding {
    struct resource *resources; /* with the default port filled in */
    size_t count;
};

/* Checks what a person typed, an array of resources or comma-separated lists of them, and appends
 * the form that the store keeps. Messages call the hosts `label`, such as "--host". */
MUST_CHECK bool binding_canonicalise(const char *label, const json_t *hosts, struct buf *out,
                                     struct error *err);

/* Appends each host of that form, or of NULL none, to an array. */
void binding_list(const char *hosts, json_t *list);

/* Reads that form into a zeroed binding, or adds it to one. Free it whatever the result. */
MUST_CHECK bool binding_parse(const char *hosts, struct binding *binding, struct error *err);

/* The same, but a host without a port covers port 80 as well. */
MUST_CHECK bool binding_parse_cleartext(const char *hosts, struct binding *binding,
                                        struct error *err);
void binding_free(struct binding *binding);

bool binding_covers(const struct binding *binding, const struct destination *destination);

/* Whether it covers the host on some port. */
bool binding_names(const struct binding *binding, const struct host *host);
