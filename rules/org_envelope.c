#include "rules/org_envelope.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/base64.h"
#include "common/file.h"
#include "common/key_file.h"
#include "common/text.h"

#define FORMAT "postern-org-v1"
/* Signed before the document, so that nothing else that the key signs can pass for one. */
#define SIGNED_PREFIX SLICE(FORMAT "\n")

enum {
    SIGNATURE_SIZE = 64,
    MOST_UNVERIFIED_VALUES = 100000, /* ten times what etcd puts in one batch of events */
};

static const uint8_t *bytes_of(const struct buf *buf)
{
    return (const uint8_t *)buf_slice(buf).ptr;
}

static bool check_absent(const char *path, struct error *err)
{
    return access(path, F_OK) != 0 ||
           FAIL(err, ERROR_CONFLICT,
                "%s is there already, and a key is never replaced; give another name", path);
}

static EVP_PKEY *read_key(const char *path, bool private, struct error *err)
{
    AUTO_FREE char *mend = xformat("give the file %s .pub that `policyctl org keygen` made",
                                   private ? "without" : "with");
    return key_file_read_ed25519(path, private, mend, err);
}

bool org_keys_create(const char *private_file, const char *public_file, struct error *err)
{
    AUTO_BUF struct buf pem = {0};
    if (!check_absent(private_file, err) || !check_absent(public_file, err) ||
        !key_file_create_ed25519(private_file, err))
        return false;
    EVP_PKEY *key = read_key(private_file, true, err);
    if (!key)
        return false;
    key_append_public_pem(key, &pem);
    EVP_PKEY_free(key);
    return (!pem.failed || FAIL(err, ERROR_INTERNAL, "no memory to write %s", public_file)) &&
           file_replace(public_file, buf_slice(&pem), 0644, err);
}

static bool sign(EVP_PKEY *key, struct slice document, uint8_t signature[SIGNATURE_SIZE])
{
    AUTO_BUF struct buf message = {0};
    size_t length = SIGNATURE_SIZE;
    buf_append(&message, SIGNED_PREFIX);
    buf_append(&message, document);
    EVP_MD_CTX *context = xcheck(EVP_MD_CTX_new());
    bool ok =
        !message.failed && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &length, bytes_of(&message), buf_len(&message)) == 1;
    EVP_MD_CTX_free(context);
    return ok;
}

bool org_envelope_seal(struct slice document, const char *private_file, struct buf *out,
                       struct error *err)
{
    uint8_t signature[SIGNATURE_SIZE];
    EVP_PKEY *key = read_key(private_file, true, err);
    bool ok = key && (sign(key, document, signature) || FAIL_OPENSSL(err, "cannot sign"));
    EVP_PKEY_free(key);
    if (!ok)
        return false;
    buf_append_string(out, "{\"format\":\"" FORMAT "\",\"payload\":\"");
    base64_encode(out, document);
    buf_append_string(out, "\",\"signature\":\"");
    base64_encode(out, (struct slice){(const char *)signature, sizeof signature});
    buf_append_string(out, "\"}\n");
    return !out->failed || FAIL(err, ERROR_INTERNAL, "no memory for the envelope");
}

json_t *org_parse_unverified(struct slice text, struct error *err)
{
    size_t marks = 0;
    for (size_t i = 0; i < text.len; i++)
        marks += text.ptr[i] == ',' || text.ptr[i] == '[' || text.ptr[i] == '{';
    if (marks <= MOST_UNVERIFIED_VALUES)
        return json_parse(text, err);
    error_set(err, ERROR_INVALID, "it has over %d values", MOST_UNVERIFIED_VALUES);
    return NULL;
}

static bool unpack(struct slice text, struct buf *message, struct buf *signature, struct error *err)
{
    const char *format = NULL;
    const char *payload = NULL;
    const char *signed_by = NULL;
    if (slice_starts_with(text, TEXT_BYTE_ORDER_MARK))
        text = slice_skip(text, TEXT_BYTE_ORDER_MARK.len);
    if (text_is_utf16(text))
        return FAIL_INVALID(err, "it is UTF-16; save the envelope as UTF-8");
    json_auto_t *envelope = org_parse_unverified(text, err);
    if (!envelope)
        return FAIL_PREFIX(err, "it is cut short, or no envelope from `policyctl org sign`");
    if (!json_object_get(envelope, "signature"))
        return FAIL_INVALID(err, "it is not signed; publish what `policyctl org sign` makes of it");
    if (!JSON_READ(envelope, err, {"format", JSON_KIND_STRING, &format, true},
                   {"payload", JSON_KIND_STRING, &payload, true},
                   {"signature", JSON_KIND_STRING, &signed_by, true}))
        return false;
    if (strcmp(format, FORMAT) != 0)
        return FAIL_INVALID(err, "its format is '%s', and this release reads only " FORMAT,
                            SHOWN(slice_of(format)));
    buf_append(message, SIGNED_PREFIX);
    return (base64_decode(message, slice_of(payload)) &&
            base64_decode(signature, slice_of(signed_by))) ||
           FAIL_INVALID(err, "its payload or signature is not base64; sign the document again");
}

bool org_key_check(const char *public_file, struct error *err)
{
    EVP_PKEY *key = read_key(public_file, false, err);
    if (!key)
        return FAIL_PREFIX(err, "org.key");
    EVP_PKEY_free(key);
    return true;
}

static bool verify(const char *public_file, const struct buf *message, const struct buf *signature,
                   struct error *err)
{
    EVP_PKEY *key = read_key(public_file, false, err);
    if (!key)
        return FAIL_PREFIX(err, "org.key");
    EVP_MD_CTX *context = xcheck(EVP_MD_CTX_new());
    bool ok = EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
              EVP_DigestVerify(context, bytes_of(signature), buf_len(signature), bytes_of(message),
                               buf_len(message)) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return ok || FAIL_INVALID(err, "its signature does not match org.key, so it was altered or "
                                   "another key signed it; sign it with the organisation's key");
}

struct org_document *org_envelope_open(struct slice received, const char *name,
                                       const char *public_file, struct error *err)
{
    AUTO_BUF struct buf message = {0}, signature = {0};
    if (!public_file) {
        struct org_document *document = org_document_read(received, name, err);
        if (!document && slice_find(received, SLICE("\"" FORMAT "\"")) != SIZE_MAX)
            error_set(err, ERROR_INVALID,
                      "%s is a signed envelope; set org.key to the public key that verifies it",
                      name);
        return document;
    }
    if (unpack(received, &message, &signature, err) &&
        verify(public_file, &message, &signature, err))
        return org_document_read(slice_skip(buf_slice(&message), SIGNED_PREFIX.len), name, err);
    error_prefix(err, "%s", name);
    return NULL;
}
