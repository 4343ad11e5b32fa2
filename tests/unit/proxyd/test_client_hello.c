#include <openssl/ssl.h>

#include "common/buf.h"
#include "proxyd/net/client_hello.h"
#include "tests/unit/unit.h"

#define LIMIT (64 * KIB)

/* A real client's hello, cut into records of `record_size`. */
static void make_hello(const char *name, size_t record_size, struct buf *out)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    BIO *wire = BIO_new(BIO_s_mem());
    char *bytes;
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), wire);
    if (name)
        SSL_set_tlsext_host_name(ssl, name);
    assert_int_equal(SSL_connect(ssl), -1);
    size_t length = (size_t)BIO_get_mem_data(wire, &bytes);
    for (struct slice rest = {bytes + 5, length - 5}; rest.len;) {
        struct slice part = slice_head(rest, record_size);
        buf_printf(out, "\x16\x03\x01%c%c", (int)(part.len >> 8), (int)(part.len & 255));
        buf_append(out, part);
        rest = slice_skip(rest, part.len);
    }
    SSL_free(ssl);
    SSL_CTX_free(context);
}

static enum hello_result read_whole(struct slice input, size_t limit, struct hello *hello)
{
    return hello_read(&(struct hello_reader){0}, input, limit, hello);
}

static void test_no_split_hides_the_name(void **state)
{
    (void)state;
    static const size_t record_sizes[] = {1, 3, 100, 16384};
    for (size_t i = 0; i < COUNT_OF(record_sizes); i++) {
        AUTO_BUF struct buf sent = {0};
        struct hello_reader reader = {0};
        struct hello hello;
        make_hello("api.test", record_sizes[i], &sent);
        struct slice all = buf_slice(&sent);
        for (size_t length = 0; length < all.len; length++)
            assert_int_equal(hello_read(&reader, slice_head(all, length), LIMIT, &hello),
                             HELLO_MORE);
        assert_int_equal(hello_read(&reader, all, LIMIT, &hello), HELLO_DONE);
        assert_slice_equal((struct slice){hello.server_name, hello.server_name_length}, "api.test");
    }
}

static void test_a_hello_may_have_no_name_and_has_a_limit(void **state)
{
    (void)state;
    AUTO_BUF struct buf sent = {0};
    struct hello hello;
    make_hello(NULL, 16384, &sent);
    assert_int_equal(read_whole(buf_slice(&sent), buf_len(&sent), &hello), HELLO_DONE);
    assert_int_equal(hello.server_name_length, 0);
    assert_int_equal(read_whole(buf_slice(&sent), buf_len(&sent) - 1, &hello), HELLO_TOO_LARGE);
}

/* Whatever one changed byte makes of it, it never passes under a name that it does not hold. */
static void test_damage_never_invents_a_name(void **state)
{
    (void)state;
    AUTO_BUF struct buf sent = {0};
    make_hello("api.test", 16384, &sent);
    /* It points into the hello, so it takes the damage too. */
    const size_t place = slice_find(buf_slice(&sent), SLICE("api.test"));
    const struct slice name = slice_head(slice_skip(buf_slice(&sent), place), strlen("api.test"));
    size_t malformed = 0;
    for (size_t i = 0; i < buf_len(&sent); i++) {
        struct hello hello;
        sent.data[i] ^= 0x41;
        enum hello_result result = read_whole(buf_slice(&sent), LIMIT, &hello);
        malformed += result == HELLO_MALFORMED;
        if (result == HELLO_DONE && hello.server_name_length)
            assert_true(
                slice_equal((struct slice){hello.server_name, hello.server_name_length}, name));
        sent.data[i] ^= 0x41;
    }
    assert_true(malformed > 10);
}

static void test_other_protocols_pass_but_disguised_tls_does_not(void **state)
{
    (void)state;
    struct hello hello;
    assert_int_equal(read_whole(SLICE("SSH-2.0"), LIMIT, &hello), HELLO_OTHER);
    assert_int_equal(read_whole(SLICE("\x16\x01\0\0\x01\0\0\0"), LIMIT, &hello), HELLO_OTHER);
    assert_int_equal(read_whole(SLICE("\x15\x03\x01\0\x02\x01\x5a"), LIMIT, &hello),
                     HELLO_MALFORMED);
    assert_int_equal(read_whole(SLICE("\x15\0\0\0\x02\x01\x5a"), LIMIT, &hello), HELLO_MALFORMED);
    assert_int_equal(read_whole(SLICE("\x15\0\0\0\x02\0\0"), LIMIT, &hello), HELLO_OTHER);
    assert_int_equal(read_whole(SLICE("\x16\x03\x01\0\0"), LIMIT, &hello), HELLO_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_split_hides_the_name),
        cmocka_unit_test(test_a_hello_may_have_no_name_and_has_a_limit),
        cmocka_unit_test(test_damage_never_invents_a_name),
        cmocka_unit_test(test_other_protocols_pass_but_disguised_tls_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
