#include "common/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/draft.h"
#include "common/file.h"

#define KEY_FILE_LIMIT (64 * KIB)

bool key_file_create(const char *path, struct slice bytes, struct error *err)
{
    AUTO_FREE char *draft = NULL;
    int fd = draft_create(path, &draft);
    if (fd < 0)
        return FAIL_ERRNO(err, "cannot write %s", path);
    /* Unlike rename, link never replaces its target. */
    bool ok =
        file_write_all(fd, bytes) && fsync(fd) == 0 && (link(draft, path) == 0 || errno == EEXIST);
    if (!ok)
        error_set_errno(err, "cannot write %s", path);
    unlink(draft);
    close(fd);
    return ok && file_sync_parent(path, err);
}

static struct slice written_to(BIO *memory)
{
    char *text;
    size_t length = (size_t)BIO_get_mem_data(memory, &text);
    return (struct slice){text, length};
}

bool key_file_create_ed25519(const char *path, struct error *err)
{
    EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    BIO *pem = xcheck(BIO_new(BIO_s_secmem()));
    bool ok = ((pair && PEM_write_bio_PrivateKey(pem, pair, NULL, NULL, 0, NULL, NULL) == 1) ||
               FAIL_OPENSSL(err, "cannot make a key for %s", path)) &&
              key_file_create(path, written_to(pem), err);
    BIO_free(pem);
    EVP_PKEY_free(pair);
    return ok;
}

EVP_PKEY *key_file_read_ed25519(const char *path, bool private, const char *mend, struct error *err)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (!file_read(path, KEY_FILE_LIMIT, &text, err))
        return NULL;
    return key_parse_ed25519(buf_slice(&text), path, private, mend, err);
}

EVP_PKEY *key_parse_ed25519(struct slice pem, const char *path, bool private, const char *mend,
                            struct error *err)
{
    char no_passphrase[] = ""; /* without one OpenSSL would ask at the terminal */
    BIO *input = xcheck(BIO_new_mem_buf(pem.len ? pem.ptr : "", (int)pem.len));
    EVP_PKEY *key = private ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase)
                            : PEM_read_bio_PUBKEY(input, NULL, NULL, no_passphrase);
    BIO_free(input);
    ERR_clear_error();
    if (key && EVP_PKEY_is_a(key, "ED25519"))
        return key;
    EVP_PKEY_free(key);
    error_set(err, ERROR_INVALID, "%s holds no %s Ed25519 key in PEM; %s", path,
              private ? "unencrypted private" : "public", mend);
    return NULL;
}

void key_append_public_pem(const EVP_PKEY *key, struct buf *pem)
{
    BIO *memory = xcheck(BIO_new(BIO_s_mem()));
    pem->failed |= PEM_write_bio_PUBKEY(memory, key) != 1;
    buf_append(pem, written_to(memory));
    BIO_free(memory);
}
