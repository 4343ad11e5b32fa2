/* The bodies of token requests and replies, which are forms or JSON objects. Both are read into a
 * JSON object, and written afresh, so that the receiver cannot read them otherwise than we did. */
#pragma once

#include "common/json.h"

#define OAUTH_BODY_LIMIT (64 * KIB)

enum oauth_encoding {
    OAUTH_FORM,
    OAUTH_JSON,
};

struct slice oauth_media_type(enum oauth_encoding encoding);

/* NULL if it is no such body. A name that a form repeats has a list of values. */
MUST_CHECK json_t *oauth_body_read(struct slice text, enum oauth_encoding encoding);
void oauth_body_write(json_t *members, enum oauth_encoding encoding, struct buf *out);

/* Appends a text as oauth_body_write has it in a form. */
void oauth_form_escape(struct slice text, struct buf *out);

/* False when memory has run out. */
MUST_CHECK bool oauth_body_set(json_t *members, const char *name, struct slice value);
