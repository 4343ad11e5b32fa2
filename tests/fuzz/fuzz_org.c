/* Each input is read as an envelope and as an organisation's document. A document that is accepted
 * is also signed, with a key that the corpus's envelope shares.
 * Covers: common/base64.c rules/org.c rules/org_allowlist.c rules/org_envelope.c */
#include <openssl/pem.h>

#include "common/alloc.h"
#include "common/key_file.h"
#include "rules/org_envelope.h"
#include "tests/fuzz/documents.h"

#define NAME "input"

static struct memory_file private_key, public_key;

static void make_keys(void)
{
    static const uint8_t zeros[32];
    AUTO_BUF struct buf public_pem = {0};
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, zeros, sizeof zeros);
    private_key = memory_file_of(SLICE(""));
    BIO *file = xcheck(BIO_new_fd(private_key.fd, BIO_NOCLOSE));
    INVARIANT(PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) == 1);
    BIO_free(file);
    key_append_public_pem(key, &public_pem);
    public_key = memory_file_of(buf_slice(&public_pem));
    EVP_PKEY_free(key);
}

static void check_compiles(const struct org_document *document)
{
    AUTO_FREE struct governed_policy *policies = xcalloc(document->policy_count, sizeof *policies);
    for (size_t i = 0; i < document->policy_count; i++) {
        const struct org_policy *policy = &document->policies[i];
        const struct strings profiles = {(const char *const *)policy->profiles,
                                         policy->profile_count};
        policies[i] =
            (struct governed_policy){profiles, policy->approval, policy->rules, policy->rule_count};
    }
    struct governance *governance = xcheck(governance_new(policies, document->policy_count, false));
    struct snapshot *snapshot =
        xcheck(snapshot_edit(NULL, NULL, &(struct snapshot_options){.governance = governance}));
    for (size_t i = 0; i < document->policy_count; i++) {
        for (size_t j = 0; j < policies[i].rule_count; j++) {
            check_definition(policies[i].rules[j]);
            if (!policies[i].profiles.count)
                check_in_force(snapshot, policies[i].rules[j]);
        }
    }
    snapshot_unref(snapshot);
    governance_unref(governance);
}

static void check_signed(struct slice text, const struct org_document *document)
{
    struct error err;
    AUTO_BUF struct buf envelope = {0};
    MUST_SUCCEED(org_envelope_seal(text, private_key.path, &envelope, &err), &err);
    struct org_document *opened =
        org_envelope_open(buf_slice(&envelope), NAME, public_key.path, &err);
    MUST_SUCCEED(opened, &err);
    INVARIANT(strcmp(opened->digest, document->digest) == 0);
    org_document_unref(opened);
}

static void check_bare(struct slice text)
{
    struct error err;
    struct org_document *document = org_envelope_open(text, NAME, NULL, &err);
    if (!document) {
        check_refusal(&err);
        return;
    }
    check_compiles(document);
    check_signed(text, document);
    org_document_unref(document);
}

/* The corpus has one signature, so however the envelope is changed, no other document opens. */
static void check_envelope(struct slice text)
{
    struct error err;
    struct org_document *document = org_envelope_open(text, NAME, public_key.path, &err);
    if (!document) {
        check_refusal(&err);
        return;
    }
    static char first[sizeof document->digest];
    if (!first[0])
        memcpy(first, document->digest, sizeof first);
    INVARIANT(strcmp(document->org, "signed") == 0 && strcmp(document->digest, first) == 0);
    org_document_unref(document);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {(const char *)data, size};
    if (!public_key.path[0])
        make_keys();
    check_bare(text);
    check_envelope(text);
    return 0;
}
