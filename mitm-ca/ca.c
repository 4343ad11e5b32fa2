#include "mitm-ca/ca.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "mitm-ca/internal.h"

#define LONGEST_PATH 10

/* A renewed certificate has the key of the one before it, and files often hold both. */
static X509 *longer_lived(X509 *best, X509 *other)
{
    return best && ASN1_TIME_compare(X509_get0_notAfter(best), X509_get0_notAfter(other)) >= 0
               ? best
               : other;
}

static X509 *find_signer(const struct material *material)
{
    X509 *best = NULL;
    for (int i = 0; i < sk_X509_num(material->certificates); i++) {
        X509 *candidate = sk_X509_value(material->certificates, i);
        if (X509_check_private_key(candidate, material->key))
            best = longer_lived(best, candidate);
    }
    return best;
}

static X509 *find_issuer(const struct material *material, X509 *subject)
{
    X509 *best = NULL;
    for (int i = 0; i < sk_X509_num(material->certificates); i++) {
        X509 *candidate = sk_X509_value(material->certificates, i);
        if (X509_check_issued(candidate, subject) == X509_V_OK &&
            X509_verify(subject, X509_get0_pubkey(candidate)) == 1)
            best = longer_lived(best, candidate);
    }
    return best;
}

/* X509_check_private_key compares only the public halves. EVP_PKEY_pairwise_check would take many
 * times as long as this for RSA. */
static bool signs_for(EVP_PKEY *key, const X509 *certificate)
{
    static const uint8_t sample[] = "sample";
    size_t length = (size_t)EVP_PKEY_get_size(key);
    AUTO_FREE uint8_t *signature = xcalloc(length + 1, 1);
    EVP_MD_CTX *signing = xcheck(EVP_MD_CTX_new());
    EVP_MD_CTX *checking = xcheck(EVP_MD_CTX_new());
    bool ok =
        EVP_DigestSignInit(signing, NULL, NULL, NULL, key) == 1 &&
        EVP_DigestSign(signing, signature, &length, sample, sizeof sample) == 1 &&
        EVP_DigestVerifyInit(checking, NULL, NULL, NULL, X509_get0_pubkey(certificate)) == 1 &&
        EVP_DigestVerify(checking, signature, length, sample, sizeof sample) == 1;
    EVP_MD_CTX_free(signing);
    EVP_MD_CTX_free(checking);
    return ok;
}

static bool choose_signer(struct ca *ca, const struct material *material, struct error *err)
{
    char name[CA_NAME_SIZE];
    if (!material->key)
        return FAIL_INVALID(err, "there is no readable private key; the CA's is needed");
    if (!material->certificates)
        return FAIL_INVALID(err, "there is no readable certificate; the CA's is needed");
    ca->certificate = find_signer(material);
    if (!ca->certificate)
        return FAIL_INVALID(err, "the key and the certificates do not belong together; the key "
                                 "must be that of the CA which is to sign");
    if (X509_check_ca(ca->certificate) != 1)
        return FAIL_INVALID(err, "'%s' is not a CA; it needs CA:TRUE and keyCertSign",
                            certificate_name(X509_get_subject_name(ca->certificate), name));
    if (!signs_for(material->key, ca->certificate))
        return FAIL_INVALID(err, "the private key is damaged, or of a kind that cannot sign; give "
                                 "an intact copy");
    if (!certificate_validity(ca->certificate, &ca->validity) || !EVP_PKEY_up_ref(material->key))
        return FAIL_INVALID(err, "the certificate's dates are unreadable");
    ca->key = material->key;
    return true;
}

static bool build_path(struct ca *ca, const struct material *material, struct error *err)
{
    ca->path = xcheck(sk_X509_new_null());
    ca->chain = xcheck(sk_X509_new_null());
    for (X509 *link = ca->certificate; link; link = find_issuer(material, link)) {
        if (sk_X509_num(ca->path) == LONGEST_PATH)
            return FAIL_INVALID(err, "the chain loops, or has over %d certificates", LONGEST_PATH);
        bool is_root = X509_self_signed(link, 0) == 1;
        if (!X509_add_cert(ca->path, link, X509_ADD_FLAG_UP_REF) ||
            (!is_root && !sk_X509_push(ca->chain, link)))
            return FAIL_OPENSSL(err, "cannot build the CA's chain");
        if (is_root)
            return X509_self_signed(link, 1) == 1 ||
                   FAIL_INVALID(err, "the root certificate's signature is wrong");
    }
    return true;
}

static bool encode_pem(struct ca *ca, struct error *err)
{
    BIO *pem = BIO_new(BIO_s_mem());
    bool ok = pem && PEM_write_bio_X509(pem, ca_anchor(ca));
    if (ok)
        buf_append(&ca->pem, memory_contents(pem));
    BIO_free(pem);
    return (ok && !ca->pem.failed) || FAIL_OPENSSL(err, "cannot encode the CA's certificate");
}

struct ca *ca_assemble(const struct material *material, struct error *err)
{
    struct ca *ca = xcalloc(1, sizeof *ca);
    atomic_init(&ca->references, 1);
    bool ok = choose_signer(ca, material, err) && build_path(ca, material, err) &&
              encode_pem(ca, err) && leaf_prepare(ca, err);
    ERR_clear_error();
    if (ok)
        return ca;
    ca_unref(ca);
    return NULL;
}

STACK_OF(X509) * ca_chain(const struct ca *ca)
{
    return ca->chain;
}

struct ca *ca_ref(struct ca *ca)
{
    atomic_fetch_add(&ca->references, 1);
    return ca;
}

void ca_unref(struct ca *ca)
{
    if (!ca || atomic_fetch_sub(&ca->references, 1) != 1)
        return;
    sk_X509_EXTENSION_pop_free(ca->leaf_extensions, X509_EXTENSION_free);
    EVP_PKEY_free(ca->leaf_public_key);
    EVP_PKEY_free(ca->leaf_key);
    buf_free(&ca->pem);
    EVP_PKEY_free(ca->key);
    sk_X509_free(ca->chain);
    sk_X509_pop_free(ca->path, X509_free);
    ca_unref(ca->next);
    free(ca);
}

struct slice ca_pem(const struct ca *ca)
{
    return buf_slice(&ca->pem);
}

EVP_PKEY *ca_leaf_key(const struct ca *ca)
{
    return ca->leaf_key;
}
