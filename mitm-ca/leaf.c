#include "mitm-ca/leaf.h"

#include <arpa/inet.h>

#include "common/clock.h"
#include "common/text.h"
#include "mitm-ca/internal.h"

#define LEAF_LIFETIME (30 * DAY)

/* Clients refuse a leaf whose window nears 200 days. */
#define LONGEST_BACKDATE (90 * DAY)

static const struct extension_text leaf_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {0},
};

/* Given a provider's key, X509_set_pubkey builds an encoder and a decoder, which costs many times
 * the signature. d2i_PublicKey yields the older kind of key, which it encodes directly. */
static EVP_PKEY *quickly_encoded_public_key(const EVP_PKEY *key)
{
    uint8_t *point = NULL;
    int length = i2d_PublicKey(key, &point);
    const uint8_t *cursor = point;
    EVP_PKEY *public_key = EVP_PKEY_new();
    bool ok = length > 0 && public_key && EVP_PKEY_copy_parameters(public_key, key) &&
              d2i_PublicKey(EVP_PKEY_EC, &public_key, &cursor, length);
    OPENSSL_free(point);
    if (ok)
        return public_key;
    EVP_PKEY_free(public_key);
    return NULL;
}

/* An imported CA may have none, or one so short that OpenSSL's "keyid:always" refuses it. */
static bool add_key_identifier(struct ca *ca)
{
    AUTHORITY_KEYID identifier = {
        .keyid = (ASN1_OCTET_STRING *)X509_get0_subject_key_id(ca->certificate),
    };
    return !identifier.keyid || X509V3_add1_i2d(&ca->leaf_extensions, NID_authority_key_identifier,
                                                &identifier, 0, X509V3_ADD_APPEND) == 1;
}

bool leaf_prepare(struct ca *ca, struct error *err)
{
    ca->leaf_key = EVP_EC_gen("P-256");
    ca->leaf_public_key = ca->leaf_key ? quickly_encoded_public_key(ca->leaf_key) : NULL;
    ca->leaf_extensions = certificate_extensions(ca->certificate, leaf_extensions);
    return (ca->leaf_public_key && ca->leaf_extensions && add_key_identifier(ca)) ||
           FAIL_OPENSSL(err, "cannot make the key for leaves");
}

static bool add_alternative_name(X509 *leaf, const char *name, bool critical)
{
    uint8_t address[16];
    int length = inet_pton(AF_INET, name, address) == 1    ? 4
                 : inet_pton(AF_INET6, name, address) == 1 ? 16
                                                           : 0;
    ASN1_STRING *value = length ? ASN1_OCTET_STRING_new() : ASN1_IA5STRING_new();
    GENERAL_NAME entry = {.type = length ? GEN_IPADD : GEN_DNS, .d.ia5 = value};
    GENERAL_NAMES *names = sk_GENERAL_NAME_new_null();
    bool ok =
        value && names &&
        (length ? ASN1_STRING_set(value, address, length) : ASN1_STRING_set(value, name, -1)) &&
        sk_GENERAL_NAME_push(names, &entry) &&
        X509_add1_ext_i2d(leaf, NID_subject_alt_name, names, critical, X509V3_ADD_APPEND) == 1;
    sk_GENERAL_NAME_free(names);
    ASN1_STRING_free(value);
    return ok;
}

/* RFC 5280 §4.2.1.6: where the subject is empty, the alternative name is critical. */
static bool add_names(X509 *leaf, const char *name)
{
    bool fits = strlen(name) <= ub_common_name;
    if (fits && !X509_NAME_add_entry_by_NID(X509_get_subject_name(leaf), NID_commonName,
                                            MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0))
        return false;
    return add_alternative_name(leaf, name, !fits);
}

static struct validity leaf_validity(const struct ca *ca, int64_t now, int64_t backdate)
{
    int64_t start = now - (backdate < LONGEST_BACKDATE ? backdate : LONGEST_BACKDATE);
    int64_t end = now + LEAF_LIFETIME;
    return (struct validity){
        .not_before = start > ca->validity.not_before ? start : ca->validity.not_before,
        .not_after = end < ca->validity.not_after ? end : ca->validity.not_after,
    };
}

static bool check_ca_is_valid(const struct ca *ca, int64_t now, struct error *err)
{
    char from[TIMESTAMP_SIZE];
    char until[TIMESTAMP_SIZE];
    return (now >= ca->validity.not_before && now < ca->validity.not_after) ||
           FAIL(err, ERROR_UNAVAILABLE,
                "the CA is valid only from %.10s until %.10s; set the clock right, or replace it "
                "with `policyctl ca rotate --overlap 0` or `policyctl ca import`",
                clock_format(ca->validity.not_before, from),
                clock_format(ca->validity.not_after, until));
}

X509 *leaf_mint(const struct ca *ca, const char *name, int64_t now, int64_t backdate,
                struct error *err)
{
    if (!check_ca_is_valid(ca, now, err))
        return NULL;
    X509 *leaf = certificate_begin(ca->leaf_public_key, leaf_validity(ca, now, backdate));
    if (leaf && add_names(leaf, name) &&
        certificate_finish(leaf, ca->leaf_extensions, X509_get_subject_name(ca->certificate),
                           ca->key))
        return leaf;
    error_set_openssl(err, "cannot mint a certificate for %s", SHOWN(slice_of(name)));
    X509_free(leaf);
    return NULL;
}
