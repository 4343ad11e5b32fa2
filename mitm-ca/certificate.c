/* Building and reading one certificate, whether a CA's or a leaf. */
#include <time.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/random.h"
#include "common/text.h"
#include "mitm-ca/internal.h"

/* RFC 5280 §4.1.2.2: positive, and at most 20 octets. */
static bool set_serial(X509 *certificate)
{
    uint8_t serial[16];
    random_bytes(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40;
    return ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial);
}

X509 *certificate_begin(EVP_PKEY *public_key, struct validity validity)
{
    X509 *certificate = X509_new();
    if (certificate && X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
        ASN1_TIME_set(X509_getm_notBefore(certificate), validity.not_before / SECOND) &&
        ASN1_TIME_set(X509_getm_notAfter(certificate), validity.not_after / SECOND) &&
        X509_set_pubkey(certificate, public_key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

STACK_OF(X509_EXTENSION) * certificate_extensions(X509 *issuer, const struct extension_text *texts)
{
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    X509V3_CTX context = {0};
    /* Only a CA's own extensions look at the subject. */
    X509V3_set_ctx(&context, issuer, issuer, NULL, NULL, 0);
    for (const struct extension_text *text = texts; text->value; text++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, text->nid, text->value);
        bool added = extension && X509v3_add_ext(&extensions, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added) {
            sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
            return NULL;
        }
    }
    return extensions;
}

bool certificate_finish(X509 *certificate, const STACK_OF(X509_EXTENSION) * extensions,
                        const X509_NAME *issuer, EVP_PKEY *issuer_key)
{
    for (int i = 0; i < sk_X509_EXTENSION_num(extensions); i++) {
        if (!X509_add_ext(certificate, sk_X509_EXTENSION_value(extensions, i), -1))
            return false;
    }
    return X509_set_issuer_name(certificate, issuer) &&
           X509_sign(certificate, issuer_key, EVP_sha256()) > 0;
}

static bool read_time(const ASN1_TIME *time, int64_t *wall)
{
    struct tm parts;
    if (!ASN1_TIME_to_tm(time, &parts))
        return false;
    *wall = timegm(&parts) * SECOND;
    return true;
}

bool certificate_validity(const X509 *certificate, struct validity *validity)
{
    return read_time(X509_get0_notBefore(certificate), &validity->not_before) &&
           read_time(X509_get0_notAfter(certificate), &validity->not_after);
}

char *certificate_name(const X509_NAME *name, char out[CA_NAME_SIZE])
{
    BIO *text = xcheck(BIO_new(BIO_s_mem()));
    X509_NAME_print_ex(text, name, 0, XN_FLAG_RFC2253 & ~(unsigned long)ASN1_STRFLGS_ESC_MSB);
    text_escape(memory_contents(text), out, CA_NAME_SIZE);
    BIO_free(text);
    return out;
}
