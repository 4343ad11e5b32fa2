#include <openssl/pem.h>

#include "common/clock.h"
#include "mitm-ca/internal.h"
#include "mitm-ca/java_store.h"
#include "mitm-ca/succession.h"
#include "tests/unit/unit.h"

#define BEGIN "-----BEGIN CERTIFICATE-----\n"
#define END "-----END CERTIFICATE-----\n"

enum {
    COUNT_LAST_BYTE = 11, /* after the magic number and the version */
};

static int entries_for(const char *before, const X509 *root)
{
    AUTO_BUF struct buf store = {0};
    BIO *pem = BIO_new(BIO_s_mem());
    assert_int_equal(BIO_puts(pem, before), strlen(before));
    assert_true(PEM_write_bio_X509_AUX(pem, root));
    java_store_encode(&store, memory_contents(pem));
    BIO_free(pem);
    assert_false(store.failed);
    return buf_slice(&store).ptr[COUNT_LAST_BYTE];
}

static void a_rejected_root_is_left_out(void **state)
{
    (void)state;
    struct error err;
    struct ca *ca = ca_generate(clock_wall(), 0, &err);
    assert_non_null(ca);
    assert_int_equal(entries_for("\n", ca->certificate), 1);
    assert_true(X509_add1_reject_object(ca->certificate, OBJ_nid2obj(NID_server_auth)));
    assert_int_equal(entries_for("\n", ca->certificate), 0);
    ca_unref(ca);
}

static void a_damaged_root_hides_no_other(void **state)
{
    (void)state;
    struct error err;
    struct ca *ca = ca_generate(clock_wall(), 0, &err);
    assert_non_null(ca);
    assert_int_equal(entries_for(BEGIN "MAMwAQI=\n" END, ca->certificate), 1);
    assert_int_equal(entries_for(BEGIN "MAMw\n", ca->certificate), 1);
    ca_unref(ca);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rejected_root_is_left_out),
        cmocka_unit_test(a_damaged_root_hides_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
