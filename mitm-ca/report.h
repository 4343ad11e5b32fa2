/* What may be told about a CA. Nothing here touches its private key. */
#pragma once

#include "common/json.h"
#include "mitm-ca/ca.h"
#include "mitm-ca/material.h"

#define CA_FINGERPRINT_SIZE 65

/* The SHA-256 of the signing certificate, in hex. Returns `out`. */
char *ca_fingerprint(const struct ca *ca, char out[CA_FINGERPRINT_SIZE]);

/* The Authority of docs/openapi.yaml. */
json_t *ca_describe(const struct ca *ca);

/* An array of sentences: why a strict client would refuse this CA's leaves. */
json_t *ca_concerns(const struct ca *ca, int64_t now);

/* A sentence for each certificate of `material` that is neither the CA nor one of its issuers. */
json_t *ca_strays(const struct ca *ca, const struct material *material);
