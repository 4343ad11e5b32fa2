#include "mitm-ca/java_store.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "common/alloc.h"
#include "common/pem.h"

#define MAGIC 0xfeedfeed
#define VERSION 2
#define TRUSTED_CERTIFICATE 2

/* The format's checksum covers this first: Java's customary password in UTF-16, and a phrase. */
#define CHECKSUM_PREFIX SLICE("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite")

static void append_number(struct buf *out, uint64_t value, unsigned bytes)
{
    while (bytes--)
        buf_append_byte(out, (char)(value >> (8 * bytes)));
}

static void append_sized(struct buf *out, struct slice bytes, unsigned width)
{
    append_number(out, bytes.len, width);
    buf_append(out, bytes);
}

static void append_entry(struct buf *out, const X509 *certificate, unsigned index)
{
    uint8_t *der = NULL;
    int length = i2d_X509(certificate, &der);
    AUTO_FREE char *alias = xformat("root-%u", index);
    append_number(out, TRUSTED_CERTIFICATE, 4);
    append_sized(out, slice_of(alias), 2);
    append_number(out, 0, 8); /* no date, so that the same roots give the same file */
    append_sized(out, SLICE("X.509"), 2);
    append_sized(out, (struct slice){xcheck(der), (size_t)length}, 4);
    OPENSSL_free(der);
}

void java_store_encode(struct buf *out, struct slice pem)
{
    AUTO_BUF struct buf entries = {0};
    unsigned count = 0;
    for (BIO *block; (block = pem_next_block(&pem)); BIO_free(block)) {
        X509 *root = PEM_read_bio_X509_AUX(block, NULL, NULL, "");
        /* The format cannot mark a certificate as rejected. */
        if (root && X509_check_trust(root, X509_TRUST_SSL_SERVER, 0) != X509_TRUST_REJECTED)
            append_entry(&entries, root, count++);
        X509_free(root);
    }
    ERR_clear_error();

    uint8_t checksum[SHA_DIGEST_LENGTH];
    buf_append(out, CHECKSUM_PREFIX);
    append_number(out, MAGIC, 4);
    append_number(out, VERSION, 4);
    append_number(out, count, 4);
    buf_append(out, buf_slice(&entries));
    out->failed |= entries.failed ||
                   !EVP_Digest(buf_slice(out).ptr, buf_len(out), checksum, NULL, EVP_sha1(), NULL);
    if (out->failed)
        return;
    buf_consume(out, CHECKSUM_PREFIX.len);
    buf_append(out, (struct slice){(const char *)checksum, sizeof checksum});
}
