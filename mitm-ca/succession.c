#include "mitm-ca/succession.h"

#include <openssl/err.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/key_file.h"
#include "mitm-ca/internal.h"
#include "mitm-ca/report.h"

/* Clients refuse less. OpenSSL rounds, and gives some shorter RSA keys this strength too. */
#define LEAST_SECURITY_BITS 112
#define LEAST_RSA_BITS 2048

static bool check_link(X509 *certificate, int64_t now, struct error *err)
{
    char name[CA_NAME_SIZE], from[TIMESTAMP_SIZE], until[TIMESTAMP_SIZE];
    struct validity validity;
    certificate_name(X509_get_subject_name(certificate), name);
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    if (!key || !certificate_validity(certificate, &validity))
        return FAIL_INVALID(err, "the certificate '%s' is damaged; save it again", name);
    if (now < validity.not_before || now >= validity.not_after)
        return FAIL_INVALID(err, "'%s' %s: it is valid from %.10s until %.10s; get a current one",
                            name, now < validity.not_before ? "is not yet valid" : "has expired",
                            clock_format(validity.not_before, from),
                            clock_format(validity.not_after, until));
    bool short_rsa = EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) < LEAST_RSA_BITS;
    return (EVP_PKEY_get_security_bits(key) >= LEAST_SECURITY_BITS && !short_rsa) ||
           FAIL_INVALID(err, "'%s' has a weak key of %d bits; use RSA of 2048 or more, or P-256",
                        name, EVP_PKEY_get_bits(key));
}

static bool check_fitness(const struct ca *ca, int64_t now, struct error *err)
{
    for (int i = 0; i < sk_X509_num(ca->path); i++) {
        if (!check_link(sk_X509_value(ca->path, i), now, err))
            return false;
    }
    return EVP_PKEY_is_a(ca->key, "RSA") ||
           (EVP_PKEY_is_a(ca->key, "EC") && EVP_PKEY_get_bits(ca->key) >= 256) ||
           FAIL_INVALID(err, "few clients accept this kind of key; use RSA, P-256 or P-384");
}

struct ca *ca_import(const struct material *material, int64_t now, struct error *err)
{
    struct ca *ca = ca_assemble(material, err);
    if (!ca || check_fitness(ca, now, err))
        return ca;
    ERR_clear_error();
    ca_unref(ca);
    return NULL;
}

struct ca *ca_announce(const struct ca *ca, const struct ca *next, int64_t when, struct error *err)
{
    struct ca *both = ca_assemble(&(struct material){NULL, ca->key, ca->path}, err);
    if (!both)
        return NULL;
    both->next = ca_assemble(&(struct material){NULL, next->key, next->path}, err);
    both->switch_time = when;
    if (both->next) {
        if (!slice_equal(ca_pem(both), ca_pem(both->next)))
            buf_append(&both->pem, ca_pem(both->next));
        return both;
    }
    ca_unref(both);
    return NULL;
}

struct ca *ca_next(const struct ca *ca)
{
    return ca->next;
}

int64_t ca_switch_time(const struct ca *ca)
{
    return ca->switch_time;
}

bool ca_save(const struct ca *ca, const char *home, struct error *err)
{
    AUTO_FREE char *path = xformat("%s/" CA_FILE_NAME, home);
    AUTO_BUF struct buf text = {.secret = true};
    if (!ca_file_encode(ca, &text, err))
        return false;
    if (ca->next) {
        buf_printf(&text, CA_NEXT_MARK "%lld\n", (long long)ca->switch_time);
        if (!ca_file_encode(ca->next, &text, err))
            return false;
    }
    return file_replace(path, buf_slice(&text), 0600, err);
}

char *ca_archive(const struct ca *ca, const char *home, struct error *err)
{
    char fingerprint[CA_FINGERPRINT_SIZE];
    AUTO_FREE char *path =
        xformat("%s/ca-replaced-%.16s.pem", home, ca_fingerprint(ca, fingerprint));
    AUTO_BUF struct buf text = {.secret = true};
    bool ok = ca_file_encode(ca, &text, err) && key_file_create(path, buf_slice(&text), err);
    return ok ? xstrdup(path) : NULL;
}
