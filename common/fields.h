/* The ordered fields of an HTTP head or trailer, with names and values as they were sent.
 * The list lives in an arena; the bytes are borrowed. Names compare without regard to case. */
#pragma once

#include "common/arena.h"

struct field {
    struct slice name, value;
    bool sensitive; /* never to be put in a compression table (RFC 7541 §7.1.3) */
};

struct fields {
    struct field *items;
    size_t count, capacity;
};

/* False when memory has run out. */
MUST_CHECK bool fields_add(struct fields *fields, struct arena *arena, struct slice name,
                           struct slice value);

/* Gives the first field of that name the value and removes the others, or adds one. */
MUST_CHECK bool fields_set(struct fields *fields, struct arena *arena, struct slice name,
                           struct slice value);

/* Adds copies, bytes and all, of the fields in `from`. */
MUST_CHECK bool fields_copy(struct fields *fields, struct arena *arena, const struct fields *from);

/* The first field of that name, or NULL. */
struct field *fields_find(const struct fields *fields, struct slice name);

/* What they take as lines of HTTP/1.1. */
size_t fields_size(const struct fields *fields);

void fields_remove(struct fields *fields, struct slice name);

/* Whether any field of that name has `token` in its comma-separated list. */
bool fields_have_token(const struct fields *fields, struct slice name, struct slice token);

/* RFC 9110 §5.6.2: what a field name or a method may be. */
bool field_is_token(struct slice text);

/* RFC 9110 §5.5: no control byte but a tab. */
bool field_is_value(struct slice text);

/* Whether some server takes `name` for `known`, which is in lower case and has hyphens. To CGI and
 * its heirs, '_' and '-' in a field's name are the same. */
bool field_is_spelling_of(struct slice name, struct slice known);
