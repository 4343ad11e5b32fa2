/* Putting a signed document where a fleet watches for it. */
#pragma once

#include "common/settings.h"

struct org_publication {
    const struct settings *settings; /* as a node would have them: org.source, org.key and TLS */
    const char *file;                /* the envelope */
    bool force;                      /* replace a value that org.key does not verify */
};

/* Refuses what a node that holds the key's present value would refuse. Answers {"org", "serial",
 * "outcome"}, which is "published", or "unchanged" if the key held this envelope already. */
MUST_CHECK json_t *org_publish(const struct org_publication *publication, struct error *err);
