/* Reads a client's first bytes with proxyd/net/client_hello.c. How they are cut changes nothing,
 * the name that policy judges is the only one and the one that an OpenSSL server finds, and no
 * alert hides a hello.
 *
 * Input: a byte for the limit, a byte for the cuts, and what the client sends. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/buf.h"
#include "proxyd/net/client_hello.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"

enum {
    VERSION_AND_RANDOM = 34,
    BEFORE_NAME = 5, /* in the extension: the list's length, the name's type and its length */
};

struct sighting {
    bool is_hello, has_extension;
    struct buf extension;
};

static int on_hello(SSL *ssl, int *alert, void *unused)
{
    (void)unused;
    struct sighting *sighting = SSL_get_app_data(ssl);
    const unsigned char *bytes;
    size_t length;
    sighting->is_hello = true;
    sighting->has_extension =
        SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &bytes, &length);
    if (sighting->has_extension)
        buf_append(&sighting->extension, (struct slice){(const char *)bytes, length});
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    return SSL_CLIENT_HELLO_ERROR;
}

static struct sighting read_by_openssl(struct slice input)
{
    static SSL_CTX *context;
    if (!context) {
        context = xcheck(SSL_CTX_new(TLS_server_method()));
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    }
    struct sighting sighting = {0};
    SSL *ssl = xcheck(SSL_new(context));
    SSL_set_app_data(ssl, &sighting);
    SSL_set_bio(ssl, xcheck(BIO_new_mem_buf(input.len ? input.ptr : "", (int)input.len)),
                xcheck(BIO_new(BIO_s_null())));
    INVARIANT(SSL_accept(ssl) != 1);
    SSL_free(ssl);
    ERR_clear_error();
    return sighting;
}

/* Which of two refusals comes first may depend on the cuts. */
static enum hello_result read_cut(struct slice input, struct cutter cutter, size_t limit,
                                  struct hello *hello)
{
    struct hello_reader reader = {0};
    enum hello_result result;
    size_t arrived = 0;
    do {
        arrived += cutter_next(&cutter, input.len - arrived);
        AUTO_FREE char *copy = exact_copy(slice_head(input, arrived));
        result = hello_read(&reader, (struct slice){copy, arrived}, limit, hello);
        INVARIANT(result != HELLO_MORE || arrived <= limit);
    } while (result == HELLO_MORE && arrived < input.len);
    return result == HELLO_TOO_LARGE ? HELLO_MALFORMED : result;
}

static struct slice name_of(const struct hello *hello)
{
    return (struct slice){hello->server_name, hello->server_name_length};
}

static struct slice take_vector(struct slice *rest, size_t length_size)
{
    size_t length = 0;
    while (length_size--)
        length = length << 8 | take_choice(rest);
    const struct slice vector = slice_head(*rest, length);
    *rest = slice_skip(*rest, length);
    return vector;
}

/* OpenSSL refuses a repeated extension before it shows us any, so they are counted here. */
static size_t count_name_extensions(struct slice records)
{
    AUTO_BUF struct buf joined = {0};
    while (records.len) {
        records = slice_skip(records, 3);
        buf_append(&joined, take_vector(&records, 2));
    }
    struct slice rest = slice_skip(buf_slice(&joined), 1);
    rest = slice_skip(take_vector(&rest, 3), VERSION_AND_RANDOM);
    take_vector(&rest, 1); /* the session */
    take_vector(&rest, 2); /* the ciphers */
    take_vector(&rest, 1); /* the compression methods */
    size_t count = 0;
    for (struct slice extensions = take_vector(&rest, 2); extensions.len;) {
        count += slice_starts_with(extensions, SLICE("\0\0"));
        extensions = slice_skip(extensions, 2);
        take_vector(&extensions, 2);
    }
    return count;
}

/* Some servers skip a warning and read the hello, whose name nobody would then have judged. */
static void check_after_alert(struct slice records, struct cutter cutter, size_t limit)
{
    const char alert[] = {SSL3_RT_ALERT,   records.ptr[1],       records.ptr[2], 0, 2,
                          SSL3_AL_WARNING, SSL_AD_USER_CANCELLED};
    AUTO_BUF struct buf input = {0};
    struct hello hello = {0};
    buf_append(&input, (struct slice){alert, sizeof alert});
    buf_append(&input, records);
    INVARIANT(read_cut(buf_slice(&input), cutter, limit, &hello) == HELLO_MALFORMED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    const size_t limit = take_choice(&input) & 1 ? 128 : 64 * KIB;
    const struct cutter cutter = cutter_of(take_choice(&input));
    struct hello whole = {0};
    struct hello cut = {0};
    enum hello_result result = read_cut(input, (struct cutter){0}, limit, &whole);
    INVARIANT(read_cut(input, cutter, limit, &cut) == result);
    if (result == HELLO_MALFORMED)
        return 0;
    INVARIANT(slice_equal(name_of(&whole), name_of(&cut)));
    if (result == HELLO_DONE) {
        INVARIANT(count_name_extensions(input) == (whole.server_name_length ? 1 : 0));
        check_after_alert(input, cutter, limit);
    }

    struct sighting theirs = read_by_openssl(input);
    INVARIANT(result == HELLO_DONE || !theirs.has_extension);
    if (result == HELLO_DONE && theirs.is_hello)
        INVARIANT(
            slice_equal(name_of(&whole), slice_skip(buf_slice(&theirs.extension), BEFORE_NAME)));
    buf_free(&theirs.extension);
    return 0;
}
