/* An organisation's document, read and checked. It never changes, and any thread may hold and drop
 * references. docs/organisation.md gives the format. */
#pragma once

#include "rules/rule.h"

#define ORG_DOCUMENT_LIMIT (16 * MIB)
#define ORG_DIGEST_SIZE 65

struct org_policy {
    char *name;
    char **profiles; /* none if it applies to every sandbox */
    size_t profile_count;
    bool approval;
    struct rule **rules;
    size_t rule_count;
};

struct org_document {
    atomic_size_t references;
    char *org;
    int64_t serial;
    bool observe;
    char *settings; /* the pinned ones as JSON text, or NULL */
    struct org_policy *policies;
    size_t policy_count, rule_count;
    /* SHA-256, in hexadecimal, of what it says: layout, encoding and the order of keys aside. */
    char digest[ORG_DIGEST_SIZE];
};

/* `name` is for messages. Returns one reference. */
MUST_CHECK struct org_document *org_document_read(struct slice text, const char *name,
                                                  struct error *err);

/* Refuses a lower serial than the last document's, and the same serial on other content. */
MUST_CHECK bool org_document_check_follows(const struct org_document *document, int64_t last,
                                           struct slice last_digest, struct error *err);

/* Both take NULL. */
struct org_document *org_document_ref(struct org_document *document);
void org_document_unref(struct org_document *document);
