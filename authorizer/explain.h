/* What helps a person to understand a verdict and to mend it. */
#pragma once

#include "authorizer/authorizer.h"
#include "authorizer/guard.h"
#include "authorizer/snapshot.h"

/* `address` may be NULL if the destination is a literal or localhost. No heap. */
enum guard_access explain_guard(const struct snapshot *snapshot,
                                const struct destination *destination,
                                const struct address *address);

/* Every rule that matches, in the order of reporting, for `check --verbose`. Without a request an
 * HTTP rule matches by its resources alone. `request` and `address` may be NULL. */
MUST_CHECK struct rule_list explain_matches(const struct snapshot *snapshot,
                                            const struct question *question,
                                            const struct http_question *request,
                                            const struct address *address);

/* Whether an allow in force matches, whatever the denies say. Under an organisation policy only
 * its own count, not approvals. `request` may be NULL. No heap. */
bool explain_has_allow(const struct snapshot *snapshot, const struct question *question,
                       const struct http_question *request);

/* The first HTTP allow that covers the destination, unless a host allow does too. No heap. */
const struct rule *explain_sole_http_allow(const struct snapshot *snapshot,
                                           const struct question *question);

/* The first of a deny's resources that covers the destination, or else its address (which may be
 * NULL). NULL if none does. No heap. */
const char *explain_denied_resource(const struct rule *deny, const struct destination *destination,
                                    const struct address *address);

/* A host allow that already lets through all that an HTTP allow says of one resource, or NULL. */
const struct rule *explain_wider_allow(const struct snapshot *snapshot,
                                       const struct rule *http_allow, size_t resource_index);

/* Whether a rule's methods and paths, if it has any, match the request under some reading. */
bool explain_fits_but_for_query(const struct rule *rule, const struct http_question *request);
