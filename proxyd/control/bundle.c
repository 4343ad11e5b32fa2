#include "proxyd/control/bundle.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "mitm-ca/ca.h"
#include "mitm-ca/java_store.h"

#define ROOTS_LIMIT (16 * MIB)

/* Not from $SSL_CERT_FILE, which in a prepared shell names our own bundle. */
static void append_system_roots(struct buf *out)
{
    const char *const paths[] = {
        X509_get_default_cert_file(),
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct error ignored;
        if (file_read(paths[i], ROOTS_LIMIT, out, &ignored)) {
            buf_append_byte(out, '\n');
            return;
        }
        buf_truncate(out, 0);
    }
}

/* Only certificates are copied, since the bundle goes to guests and the file may hold a key too. */
static bool append_certificates(struct buf *out, struct slice pem)
{
    BIO *input = xcheck(BIO_new_mem_buf(pem.ptr, (int)pem.len));
    BIO *output = xcheck(BIO_new(BIO_s_mem()));
    bool written = true;
    ERR_clear_error();
    for (X509 *root; written && (root = PEM_read_bio_X509_AUX(input, NULL, NULL, ""));) {
        /* The copy has no marks, so it would turn a rejection into trust. */
        if (X509_check_trust(root, X509_TRUST_SSL_SERVER, 0) != X509_TRUST_REJECTED)
            written = PEM_write_bio_X509(output, root) == 1;
        X509_free(root);
    }
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    char *text;
    size_t length = (size_t)BIO_get_mem_data(output, &text);
    buf_append(out, (struct slice){text, length});
    BIO_free(input);
    BIO_free(output);
    return written && reached_end && length > 0;
}

static bool append_extra_roots(struct buf *out, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (!path)
        return true;
    if (!file_read(path, ROOTS_LIMIT, &text, err))
        return FAIL_PREFIX(err, "upstream.ca_file");
    return append_certificates(out, buf_slice(&text)) ||
           FAIL_INVALID(err,
                        "upstream.ca_file: %s holds no certificate, or a damaged one; give a file "
                        "of PEM certificates",
                        path);
}

bool bundle_check_extra_roots(const struct settings *settings, struct error *err)
{
    AUTO_BUF struct buf roots = {0};
    return append_extra_roots(&roots, settings->upstream_ca_file, err);
}

static bool file_holds(const char *path, struct slice bytes)
{
    struct error ignored;
    AUTO_BUF struct buf old = {0};
    return file_read(path, bytes.len, &old, &ignored) && slice_equal(buf_slice(&old), bytes);
}

bool bundle_upstream_roots(const struct settings *settings, struct buf *out, struct error *err)
{
    append_system_roots(out);
    return append_extra_roots(out, settings->upstream_ca_file, err);
}

bool bundle_build(const struct generation *generation, struct buf *out, struct error *err)
{
    if (!bundle_upstream_roots(generation->settings, out, err))
        return false;
    buf_append(out, ca_pem(generation->ca));
    return !out->failed || FAIL(err, ERROR_INTERNAL, "out of memory while making the CA bundle");
}

/* The store is costly to make. It is written first, so a current bundle vouches for it. */
static bool write_files(const char *home, const struct generation *generation, struct error *err)
{
    AUTO_FREE char *path = home_path(home, BUNDLE_FILE);
    AUTO_FREE char *store_path = home_path(home, BUNDLE_FILE JAVA_STORE_SUFFIX);
    AUTO_BUF struct buf bundle = {0}, store = {0};
    if (!bundle_build(generation, &bundle, err))
        return false;
    if (file_holds(path, buf_slice(&bundle)) && access(store_path, R_OK) == 0)
        return true;
    java_store_encode(&store, buf_slice(&bundle));
    if (store.failed)
        return FAIL(err, ERROR_INTERNAL, "cannot make %s", store_path);
    return file_replace(store_path, buf_slice(&store), 0644, err) &&
           file_replace(path, buf_slice(&bundle), 0644, err);
}

bool bundle_refresh(struct control *control, struct error *err)
{
    /* The generation is taken under the lock, so a slow caller cannot bring back an old root. */
    pthread_mutex_lock(&control->bundle_lock);
    struct generation *generation = control_current(control);
    bool ok = write_files(control->home, generation, err);
    generation_unref(generation);
    pthread_mutex_unlock(&control->bundle_lock);
    return ok;
}
