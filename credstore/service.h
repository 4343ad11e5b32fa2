/* The built-in services: where each one's key goes, and what a guest holds in its place. */
#pragma once

#include <stddef.h>

/* Hosts that take the key in the same way. */
struct service_field {
    const char *hosts; /* with HOST_SEPARATOR between them */
    const char *header;
    const char *format;   /* holds FORMAT_SLOT once; NULL for Basic credentials */
    const char *username; /* for those */
};

enum {
    SERVICE_VARIABLE_LIMIT = 2,
    SERVICE_FIELD_LIMIT = 2,
};

/* Each array ends with a zeroed item. */
struct service {
    const char *name;
    const char *variables[SERVICE_VARIABLE_LIMIT + 1];
    const char *sentinel;
    struct service_field fields[SERVICE_FIELD_LIMIT + 1];
};

/* NULL for one that is not built in. */
const struct service *service_find(const char *name);

size_t service_count(void);
const struct service *service_at(size_t index);

/* Also for a service that only a kit defines. */
const char *service_sentinel(const char *name);
