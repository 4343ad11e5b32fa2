#include "credstore/cipher.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/file.h"
#include "common/key_file.h"
#include "common/random.h"
#include "common/store_advice.h"
#include "common/text.h"

#define START_AFRESH "run `policyctl secret rm --all` and set the secrets again"

/* In the home, once a systemd credential has been its key. */
#define CREDENTIAL_MARK_NAME SECRET_KEY_FILE_NAME ".systemd"

enum {
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
};

static bool create_key(const char *path, size_t size, struct error *err)
{
    AUTO_BUF struct buf key = {.secret = true};
    random_bytes(xcheck(buf_reserve(&key, size)), size);
    buf_commit(&key, size);
    return key_file_create(path, buf_slice(&key), err);
}

static bool read_key(struct cipher *cipher, bool check_mode, struct error *err)
{
    AUTO_BUF struct buf key = {.secret = true};
    struct stat info;
    if (!file_read(cipher->path, 64 * KIB, &key, err))
        return false;
    if (buf_len(&key) != sizeof cipher->key)
        return FAIL(err, ERROR_INTERNAL,
                    "the key file %s is damaged: it has %zu bytes, not %zu; restore it from a "
                    "backup, or move it away, " START_AFRESH,
                    cipher->path, buf_len(&key), sizeof cipher->key);
    if (check_mode && stat(cipher->path, &info) == 0 && (info.st_mode & (S_IRWXG | S_IRWXO)))
        return FAIL(err, ERROR_INTERNAL,
                    "the key file %s is open to other users (mode %04o); give it mode 0600",
                    cipher->path, info.st_mode & ALLPERMS);
    memcpy(cipher->key, buf_slice(&key).ptr, sizeof cipher->key);
    return true;
}

/* NULL unless systemd has given this process the key. */
static char *credential_path(void)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    if (!folder || !*folder)
        return NULL;
    char *path = xformat("%s/" SECRET_KEY_FILE_NAME, folder);
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return path;
    free(path);
    return NULL;
}

bool cipher_mark_home(const char *home, struct error *err)
{
    AUTO_FREE char *credential = credential_path();
    AUTO_FREE char *mark = xformat("%s/" CREDENTIAL_MARK_NAME, home);
    return !credential || access(mark, F_OK) == 0 ||
           file_replace(mark, SLICE("The secrets' key is a systemd credential.\n"), 0600, err);
}

/* A key file may stand in for the credential only where stored secrets will prove it the same. */
static bool check_no_credential(const char *home, const char *path, bool create, struct error *err)
{
    AUTO_FREE char *mark = xformat("%s/" CREDENTIAL_MARK_NAME, home);
    return access(mark, F_OK) != 0 || (!create && access(path, F_OK) == 0) ||
           FAIL(err, ERROR_INTERNAL,
                "the secrets' key is the systemd credential " SECRET_KEY_FILE_NAME
                ", which this process was not given; start the service and try again, or set "
                "CREDENTIALS_DIRECTORY to a folder that holds the key. To go back to a key file, "
                "remove %s",
                mark);
}

bool cipher_open(struct cipher *cipher, const char *home, bool create, struct error *err)
{
    /* systemd guards a credential with an access list, which shows in the group's bits. */
    cipher->path = credential_path();
    if (cipher->path)
        return read_key(cipher, false, err);
    cipher->path = xformat("%s/" SECRET_KEY_FILE_NAME, home);
    if (!check_no_credential(home, cipher->path, create, err))
        return false;
    if (read_key(cipher, true, err))
        return true;
    if (err->code != ERROR_NOT_FOUND)
        return false;
    if (create)
        return create_key(cipher->path, sizeof cipher->key, err) && read_key(cipher, true, err);
    return FAIL(err, ERROR_INTERNAL,
                "the key file %s is missing, and the stored secrets cannot be read without it; "
                "restore it from a backup, or " START_AFRESH,
                cipher->path);
}

void cipher_close(struct cipher *cipher)
{
    free(cipher->path);
    explicit_bzero(cipher, sizeof *cipher);
}

/* Each part ends with its terminator, and an absent one differs from an empty one. */
static bool bind_terms(EVP_CIPHER_CTX *context, const struct secret_terms *terms)
{
    const char *const parts[] = {
        terms->sandbox, terms->name,   terms->hosts,  terms->placeholder, terms->env,
        terms->path,    terms->header, terms->format, terms->username,    terms->auth_endpoint,
    };
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buf_append_byte(&text, parts[i] ? '+' : '-');
        buf_append_string(&text, parts[i]);
        buf_append_byte(&text, '\0');
    }
    buf_printf(&text, "%d %d %d %" PRId64 " %d %d", terms->kind, terms->mode, terms->source,
               terms->refresh, terms->allow_cleartext, terms->no_scrub);
    int length = 0;
    return !text.failed &&
           EVP_CipherUpdate(context, NULL, &length, (const uint8_t *)buf_slice(&text).ptr,
                            (int)buf_len(&text));
}

struct operation {
    bool encrypt;
    const uint8_t *nonce;
    struct slice input;
    uint8_t *output; /* as long as the input */
    uint8_t *tag;    /* written when encrypting, checked when decrypting */
};

static bool run(const struct cipher *cipher, const struct secret_terms *terms,
                const struct operation *op)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int length = 0;
    bool ok =
        context &&
        EVP_CipherInit_ex2(context, EVP_aes_256_gcm(), cipher->key, op->nonce, op->encrypt, NULL) &&
        bind_terms(context, terms) &&
        EVP_CipherUpdate(context, op->output, &length, (const uint8_t *)op->input.ptr,
                         (int)op->input.len) &&
        (op->encrypt ||
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, op->tag) > 0) &&
        EVP_CipherFinal_ex(context, op->output + length, &length) &&
        (!op->encrypt ||
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, op->tag) > 0);
    EVP_CIPHER_CTX_free(context);
    return ok;
}

bool cipher_seal(const struct cipher *cipher, const struct secret_terms *terms, struct slice value,
                 struct buf *sealed, struct error *err)
{
    size_t size = NONCE_SIZE + value.len + TAG_SIZE;
    uint8_t *room = xcheck(buf_reserve(sealed, size));
    random_bytes(room, NONCE_SIZE);
    struct operation op = {true, room, value, room + NONCE_SIZE, room + size - TAG_SIZE};
    if (!run(cipher, terms, &op))
        return FAIL_OPENSSL(err, "cannot encrypt the secret %s", secret_name(terms));
    buf_commit(sealed, size);
    return true;
}

static bool decrypt(const struct cipher *cipher, const struct secret_row *row, struct buf *value)
{
    if (row->sealed.len <= NONCE_SIZE + TAG_SIZE)
        return false;
    size_t size = row->sealed.len - NONCE_SIZE - TAG_SIZE;
    uint8_t tag[TAG_SIZE];
    memcpy(tag, row->sealed.ptr + NONCE_SIZE + size, sizeof tag);
    struct operation op = {
        .nonce = (const uint8_t *)row->sealed.ptr,
        .input = {row->sealed.ptr + NONCE_SIZE, size},
        .output = xcheck(buf_reserve(value, size)),
        .tag = tag,
    };
    if (!run(cipher, &row->terms, &op)) {
        explicit_bzero(op.output, size);
        ERR_clear_error();
        return false;
    }
    buf_commit(value, size);
    return true;
}

bool cipher_unseal(const struct cipher *cipher, const struct secret_row *row, struct buf *value,
                   struct error *err)
{
    return decrypt(cipher, row, value) ||
           FAIL(err, ERROR_INTERNAL,
                "cannot decrypt the secret %s: the key file %s is not the one that it was stored "
                "under, or the store was edited; " STORE_RESTORE_ADVICE
                ", along with the key file, or " START_AFRESH,
                SHOWN(slice_of(secret_name(&row->terms))), cipher->path);
}
