/* The system's trusted roots. Decoding all their keys takes tens of milliseconds, so the bundle is
 * only read and listed by subject, and a root is decoded when a chain first names it. */
#pragma once

#include <openssl/ssl.h>

#include "common/error.h"

/* Trusts what OpenSSL does by default, following $SSL_CERT_FILE and $SSL_CERT_DIR. It takes the
 * context's callback for verifying chains, which must allow partial ones. */
MUST_CHECK bool roots_trust_system(SSL_CTX *context, struct error *err);

/* Adds those of upstream.ca_file. */
MUST_CHECK bool roots_trust_file(SSL_CTX *context, const char *path, struct error *err);
