#include "proxyd/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "common/table.h"
#include "proxyd/net/roots.h"

static const struct slice protocols = SLICE_INIT("\x02h2\x08http/1.1");
static const struct slice only_http1 = SLICE_INIT("\x08http/1.1");

static SSL_CTX *new_context(const SSL_METHOD *method, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(method);
    /* The system's configuration may put a slow curve first. Older libraries lack the hybrid.
     * Only a group with a star gets a key share, and any other costs a round trip. */
    bool ok = context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
              (SSL_CTX_set1_groups_list(context, "*X25519MLKEM768:*X25519:P-256:P-384:P-521") ||
               SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384:P-521")) &&
              SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                                "TLS_CHACHA20_POLY1305_SHA256");
    if (!ok) {
        error_set_openssl(err, "cannot set up TLS");
        SSL_CTX_free(context);
        return NULL;
    }
    ERR_clear_error();
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_length,
                           const uint8_t *offered, unsigned offered_length, void *unused)
{
    (void)ssl, (void)unused;
    int result =
        SSL_select_next_proto((uint8_t **)chosen, chosen_length, (const uint8_t *)protocols.ptr,
                              (unsigned)protocols.len, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL_CTX *tls_guest_context(struct error *err)
{
    SSL_CTX *context = new_context(TLS_server_method(), err);
    if (!context)
        return NULL;
    /* Tickets alone resume, so guests cost us no cache and the workers share no lock. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0); /* the channel sends one, when it suits */
    /* Leaves are all P-256, and each other algorithm would be looked into at every handshake. */
    if (!SSL_CTX_set1_sigalgs_list(context, "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512"))
        ERR_clear_error();
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static SSL *checked(SSL *ssl, bool ok)
{
    if (ok)
        return ssl;
    SSL_free(ssl);
    ERR_clear_error();
    return NULL;
}

SSL *tls_accept(SSL_CTX *context, const char *name, X509 *leaf, STACK_OF(X509) * chain,
                EVP_PKEY *key)
{
    /* Each CA has its own key for leaves, so no session outlives the CA that it began under. */
    const ASN1_BIT_STRING *bits = X509_get0_pubkey_bitstr(leaf);
    uint64_t scope[] = {table_hash(slice_of(name)),
                        table_hash((struct slice){(const char *)bits->data, (size_t)bits->length})};
    SSL *ssl = SSL_new(context);
    if (ssl)
        SSL_set_accept_state(ssl);
    return checked(ssl, ssl && SSL_use_cert_and_key(ssl, leaf, key, chain, 1) &&
                            SSL_set_session_id_context(ssl, (uint8_t *)scope, sizeof scope));
}

static int keep_session(SSL *ssl, SSL_SESSION *session)
{
    SSL_SESSION **slot = SSL_get_app_data(ssl);
    if (!slot)
        return 0;
    SSL_SESSION_free(*slot);
    *slot = session;
    return 1;
}

static bool load_roots(SSL_CTX *context, const char *ca_file, struct error *err)
{
    return roots_trust_system(context, err) &&
           (!ca_file || roots_trust_file(context, ca_file, err));
}

SSL_CTX *tls_origin_context(const char *ca_file, struct error *err)
{
    SSL_CTX *context = new_context(TLS_client_method(), err);
    if (!context || !load_roots(context, ca_file, err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* As in curl, a trusted intermediate is enough. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_CTX_set_session_cache_mode(context,
                                   SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, keep_session);
    return context;
}

/* Unlike curl's and browsers', OpenSSL's wildcard covers no underscore. It does cover a star. */
static bool expect_wildcard(X509_VERIFY_PARAM *expected, const struct host *host)
{
    char pattern[sizeof host->text];
    const char *parent = strchr(host->text, '.');
    if (!parent || !strchr(parent + 1, '.') ||
        !memchr(host->text, '_', (size_t)(parent - host->text)))
        return true;
    (void)snprintf(pattern, sizeof pattern, "*%s", parent);
    return X509_VERIFY_PARAM_add1_host(expected, pattern, 0);
}

static bool expect_host(SSL *ssl, const struct host *host)
{
    INVARIANT(host->length > 0); /* an empty name would turn the check off */
    X509_VERIFY_PARAM *expected = SSL_get0_param(ssl);
    if (host->is_address)
        return X509_VERIFY_PARAM_set1_ip_asc(expected, host->text);
    /* A service on this machine may have a certificate for either spelling of it. */
    return SSL_set_tlsext_host_name(ssl, host->text) &&
           X509_VERIFY_PARAM_set1_host(expected, host->text, host->length) &&
           expect_wildcard(expected, host) &&
           (!host_is_localhost(host) ||
            X509_VERIFY_PARAM_add1_host(expected, "host.docker.internal", 0));
}

SSL *tls_connect(SSL_CTX *context, const struct host *host, bool offer_http2, SSL_SESSION **session)
{
    struct slice offer = offer_http2 ? protocols : only_http1;
    SSL *ssl = SSL_new(context);
    if (ssl)
        SSL_set_connect_state(ssl);
    return checked(
        ssl, ssl && expect_host(ssl, host) && SSL_set_app_data(ssl, session) &&
                 (!session || !*session || SSL_set_session(ssl, *session)) &&
                 SSL_set_alpn_protos(ssl, (const uint8_t *)offer.ptr, (unsigned)offer.len) == 0);
}

bool tls_chose(const SSL *ssl, const char *protocol)
{
    const uint8_t *chosen;
    unsigned length;
    SSL_get0_alpn_selected(ssl, &chosen, &length);
    return slice_equal((struct slice){(const char *)chosen, length}, slice_of(protocol));
}
