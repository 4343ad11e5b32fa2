/* The Ed25519 envelope in which an organisation's document travels, and its keys, which are PEM
 * files. The signature covers the document's own bytes, so no rewriting of JSON can change it. */
#pragma once

#include "rules/org.h"

#define ORG_ENVELOPE_LIMIT (ORG_DOCUMENT_LIMIT / 2 * 3)

/* Makes both files. If either is there already, it fails and changes nothing. */
MUST_CHECK bool org_keys_create(const char *private_file, const char *public_file,
                                struct error *err);

/* Whether the file holds a public key that could verify an envelope. */
MUST_CHECK bool org_key_check(const char *public_file, struct error *err);

/* Appends the envelope of `document`, which it does not check. */
MUST_CHECK bool org_envelope_seal(struct slice document, const char *private_file, struct buf *out,
                                  struct error *err);

/* Reads what a source gave. With a `public_file` that must be an envelope signed by its key, and
 * with NULL a bare document. */
MUST_CHECK struct org_document *org_envelope_open(struct slice received, const char *name,
                                                  const char *public_file, struct error *err);

/* json_parse for what a source sends, which may be long but has few values. A list of empty objects
 * would take some eighty times its size in memory, before any signature is checked. */
MUST_CHECK json_t *org_parse_unverified(struct slice text, struct error *err);
