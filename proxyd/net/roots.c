#include "proxyd/net/roots.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/broker.h"
#include "common/file.h"
#include "common/pem.h"

#define BUNDLE_LIMIT (16 * MIB)

enum {
    FIELDS_BEFORE_SUBJECT = 4, /* serial, signature, issuer and validity: RFC 5280 §4.1 */
    ASN1_FAILED = 0x80,
};

struct root {
    X509_NAME *subject;
    uint8_t *der;
    long length;
    atomic_bool in_store;
};

struct roots {
    struct root *items;
    size_t count;
};

static int context_slot; /* where a context keeps its roots, to free them with itself */

static void free_roots(void *context, void *pointer, CRYPTO_EX_DATA *data, int slot, long number,
                       void *argument)
{
    (void)context, (void)data, (void)slot, (void)number, (void)argument;
    struct roots *roots = pointer;
    if (!roots)
        return;
    for (size_t i = 0; i < roots->count; i++) {
        X509_NAME_free(roots->items[i].subject);
        OPENSSL_free(roots->items[i].der);
    }
    free(roots->items);
    free(roots);
}

static void reserve_slot(void)
{
    context_slot = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_roots);
}

/* NULL if the certificate is damaged. */
static X509_NAME *read_subject(const uint8_t *at, const uint8_t *end)
{
    long length;
    int tag, class;
    for (int depth = 0; depth < 2; depth++) { /* into the certificate, then its signed part */
        if (ASN1_get_object(&at, &length, &tag, &class, end - at) & ASN1_FAILED)
            return NULL;
    }
    for (int passed = 0; passed < FIELDS_BEFORE_SUBJECT; at += length) {
        if (ASN1_get_object(&at, &length, &tag, &class, end - at) & ASN1_FAILED)
            return NULL;
        passed += class == V_ASN1_UNIVERSAL; /* the version is optional, and of another class */
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static void keep_root(struct roots *roots, BIO *block)
{
    uint8_t *der;
    long length;
    if (!PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, block, NULL, ""))
        return;
    X509_NAME *subject = read_subject(der, der + length);
    if (!subject) {
        OPENSSL_free(der);
        return;
    }
    roots->items = xgrow(roots->items, roots->count, sizeof *roots->items);
    roots->items[roots->count++] = (struct root){subject, der, length};
}

/* As in OpenSSL, a missing bundle is no error. */
static bool read_bundle(struct roots *roots, struct error *err)
{
    const char *path = secure_getenv(X509_get_default_cert_file_env());
    int fd = broker_open(path ? path : X509_get_default_cert_file(), 0);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EISDIR ||
               (errno == EACCES && !broker_was_gone()) ||
               FAIL_ERRNO(err, "cannot open the system's trusted roots") || broker_explain(err);
    AUTO_BUF struct buf file = {.secret = true};
    errno = 0;
    bool ok =
        file_read_fd(fd, "the system's trusted roots", BUNDLE_LIMIT, &file, err) || errno == EISDIR;
    close(fd);
    struct slice text = buf_slice(&file);
    for (BIO *block; ok && (block = pem_next_block(&text)); BIO_free(block))
        keep_root(roots, block);
    ERR_clear_error();
    return ok;
}

/* Two workers may add the same root at once, which the store allows. */
static void add_to_store(struct roots *roots, const X509_NAME *subject, X509_STORE *store)
{
    for (size_t i = 0; i < roots->count; i++) {
        struct root *root = &roots->items[i];
        if (root->in_store || X509_NAME_cmp(root->subject, subject) != 0)
            continue;
        const uint8_t *der = root->der;
        X509 *certificate = d2i_X509_AUX(NULL, &der, root->length);
        if (certificate && X509_STORE_add_cert(store, certificate))
            root->in_store = true;
        X509_free(certificate);
    }
}

/* Marks of trust or rejection follow the certificate itself. */
static bool is_marked(const struct root *root)
{
    const uint8_t *at = root->der;
    long length;
    int tag, class;
    return !(ASN1_get_object(&at, &length, &tag, &class, root->length) & ASN1_FAILED) &&
           at + length < root->der + root->length;
}

/* The store keeps the first copy of a certificate, so a plain one from another file would hide a
 * rejection that came later. */
static void add_marked(struct roots *roots, X509_STORE *store)
{
    for (size_t i = 0; i < roots->count; i++) {
        if (is_marked(&roots->items[i]))
            add_to_store(roots, roots->items[i].subject, store);
    }
    ERR_clear_error();
}

/* A chain ends at its first trusted certificate, which the peer either sent or named as issuer. */
static int verify_chain(X509_STORE_CTX *verification, void *roots)
{
    X509_STORE *store = X509_STORE_CTX_get0_store(verification);
    const STACK_OF(X509) *sent = X509_STORE_CTX_get0_untrusted(verification);
    ERR_set_mark();
    for (int i = 0; i < sk_X509_num(sent); i++) {
        add_to_store(roots, X509_get_subject_name(sk_X509_value(sent, i)), store);
        add_to_store(roots, X509_get_issuer_name(sk_X509_value(sent, i)), store);
    }
    ERR_pop_to_mark();
    return X509_verify_cert(verification) > 0;
}

bool roots_trust_system(SSL_CTX *context, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reserve_slot);
    struct roots *roots = xcalloc(1, sizeof *roots);
    if (!SSL_CTX_set_default_verify_dir(context) || !SSL_CTX_set_default_verify_store(context) ||
        !SSL_CTX_set_ex_data(context, context_slot, roots)) {
        free(roots);
        return FAIL_OPENSSL(err, "cannot load the system's trusted roots");
    }
    if (!read_bundle(roots, err))
        return false;
    add_marked(roots, SSL_CTX_get_cert_store(context));
    SSL_CTX_set_cert_verify_callback(context, verify_chain, roots);
    return true;
}

/* As SSL_CTX_load_verify_file, which takes only a path. */
static bool add_all(X509_STORE *store, BIO *file)
{
    STACK_OF(X509_INFO) *items = PEM_X509_INFO_read_bio(file, NULL, NULL, "");
    bool ok = true;
    bool found = false;
    for (int i = 0; ok && i < sk_X509_INFO_num(items); i++) {
        const X509_INFO *item = sk_X509_INFO_value(items, i);
        ok = (!item->x509 || X509_STORE_add_cert(store, item->x509)) &&
             (!item->crl || X509_STORE_add_crl(store, item->crl));
        found |= item->x509 || item->crl;
    }
    sk_X509_INFO_pop_free(items, X509_INFO_free);
    ERR_clear_error();
    return ok && found;
}

/* Takes over the descriptor. */
static BIO *buffered(int fd)
{
    return BIO_push(xcheck(BIO_new(BIO_f_buffer())), xcheck(BIO_new_fd(fd, BIO_CLOSE)));
}

bool roots_trust_file(SSL_CTX *context, const char *path, struct error *err)
{
    int fd = broker_open(path, 0);
    const char *cause = fd < 0 ? strerror(errno) : "it holds no valid certificate";
    BIO *file = fd < 0 ? NULL : buffered(fd);
    bool ok = file && add_all(SSL_CTX_get_cert_store(context), file);
    BIO_free_all(file);
    return ok ||
           FAIL_INVALID(err,
                        "upstream.ca_file: cannot load %s: %s; name a file of PEM certificates",
                        path, cause) ||
           broker_explain(err);
}
