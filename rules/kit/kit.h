/* Docker Sandbox Kit descriptors, versions 1 to 3. docs/kits.md has the grammar.
 *
 * Reading gives a kit: a JSON object that is the same for every version.
 *   schema_version  "1", "2" or "3"
 *   rules           each a policy file's rule, plus `phase`
 *   credentials     each `service`, `phase` (a list), `required`, and maybe `apiKey` and `oauth`
 *   not_enforced    the names of the parts that are the sandbox daemon's, or were skipped
 *   args            the value of each declared arg
 *   warnings        sentences */
#pragma once

#include "common/json.h"

#define KIT_SIZE_LIMIT (512 * KIB) /* of the text, also with its aliases or args written out */
#define KIT_ENTRY_LIMIT 4096       /* hosts, methods, paths and credentials together */

#define KIT_INSTALL "install"
#define KIT_RUNTIME "runtime"

struct kit_source {
    struct slice text;  /* a descriptor, or an OCI manifest that holds one */
    const char *origin; /* the file's name, for messages */
    const json_t *args; /* an object of strings, or NULL */
    bool shares_args;   /* with other kits, so one that this kit does not declare is no error */
};

MUST_CHECK json_t *kit_read(const struct kit_source *source, struct error *err);

/* Whether one of the kit's rules or credentials applies in the phase. All do in a kit older than
 * version 3, which knows no phases. */
bool kit_applies(const json_t *kit, const json_t *part, const char *phase);

/* A list with a sentence for each way in which `after` grants more than `before`. Either may be
 * NULL, for no kit. What cannot be shown to be as narrow counts as wider. */
MUST_CHECK json_t *kit_widenings(const json_t *before, const json_t *after);

static inline bool kit_has_credentials(const json_t *kit)
{
    return json_array_size(json_object_get(kit, "credentials")) > 0;
}

/* A list of the domains to which a credential sends its API key, each once. */
MUST_CHECK json_t *kit_key_domains(const json_t *credential);

/* Adds a sentence for each domain to which a credential sends a key or a login's tokens, but for
 * those that `is_approved` accepts. It may be NULL. */
void kit_tell_destinations(const json_t *credential,
                           bool (*is_approved)(const char *domain, bool for_login,
                                               const void *context),
                           const void *context, json_t *sentences);

/* A service that both kits declare for one phase, or NULL. */
const char *kit_shared_service(const json_t *one, const json_t *other);
