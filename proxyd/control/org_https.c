/* One conditional GET. No route or root comes from the environment: in a prepared shell the proxy
 * and CA variables name Postern itself. */
#include "common/alloc.h"
#include "proxyd/control/bundle.h"
#include "proxyd/control/libcurl.h"
#include "proxyd/control/org_source.h"
#include "proxyd/control/route.h"
#include "rules/org_envelope.h"

enum {
    CONNECT_SECONDS = 10,
    TOTAL_SECONDS = 30,
    HTTP_OK = 200,
    HTTP_NOT_MODIFIED = 304,
};

#define SET(curl, option, value) (libcurl.easy_setopt(curl, CURLOPT_##option, value) == CURLE_OK)

static size_t take_body(char *bytes, size_t size, size_t count, void *received)
{
    struct buf *buf = received;
    buf_append(buf, (struct slice){bytes, size * count});
    return buf->failed ? 0 : size * count;
}

static int is_cancelled(void *context, curl_off_t expected, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent)
{
    (void)expected, (void)got, (void)to_send, (void)sent;
    const struct org_fetch *fetch = context;
    return atomic_load(fetch->cancelled);
}

static const struct parent *find_parent(const struct settings *settings)
{
    CURLU *url = xcheck(libcurl.url());
    char *name = NULL;
    struct host host;
    struct error ignored;
    const struct parent *parent = settings->upstream_proxy.kind ? &settings->upstream_proxy : NULL;
    if (libcurl.url_set(url, CURLUPART_URL, settings->org_source, 0) == CURLUE_OK &&
        libcurl.url_get(url, CURLUPART_HOST, &name, 0) == CURLUE_OK &&
        host_parse(slice_of(name), &host, &ignored))
        parent = route_parent(settings, &host);
    libcurl.free(name);
    libcurl.url_cleanup(url);
    return parent;
}

static bool set_route(CURL *curl, const struct settings *settings)
{
    char url[PARENT_TEXT_SIZE] = "";
    const struct parent *parent = find_parent(settings);
    if (parent)
        parent_format(parent, false, url);
    if (parent && parent->kind == PARENT_SOCKS5 && settings->upstream_parent_resolves) {
        struct parent resolving = *parent;
        resolving.kind = PARENT_SOCKS5H;
        parent_format(&resolving, false, url);
    }
    return SET(curl, PROXY, url) && SET(curl, NOPROXY, "") &&
           (!parent || !parent_has_credentials(parent) ||
            (SET(curl, PROXYUSERNAME, parent->user) && SET(curl, PROXYPASSWORD, parent->password)));
}

static bool set_trust(CURL *curl, struct slice roots)
{
    struct curl_blob blob = {(void *)roots.ptr, roots.len, CURL_BLOB_COPY};
    return SET(curl, CAINFO_BLOB, &blob) && SET(curl, PROXY_CAINFO_BLOB, &blob) &&
           SET(curl, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           SET(curl, PROXY_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
}

static bool set_transfer(CURL *curl, struct org_fetch *fetch)
{
    return SET(curl, URL, fetch->settings->org_source) && SET(curl, NOSIGNAL, 1L) &&
           SET(curl, USERAGENT, "postern/" POSTERN_VERSION) &&
           SET(curl, CONNECTTIMEOUT, (long)CONNECT_SECONDS) &&
           SET(curl, TIMEOUT, (long)TOTAL_SECONDS) &&
           SET(curl, MAXFILESIZE, (long)ORG_ENVELOPE_LIMIT) &&
           SET(curl, WRITEFUNCTION, take_body) && SET(curl, WRITEDATA, &fetch->received) &&
           SET(curl, XFERINFOFUNCTION, is_cancelled) && SET(curl, XFERINFODATA, fetch) &&
           SET(curl, NOPROGRESS, 0L);
}

/* It is stored and sent back in a field, so one that is too long or unprintable is dropped. */
static void keep_etag(CURL *curl, struct org_fetch *fetch)
{
    struct curl_header *field;
    if (libcurl.easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &field) != CURLHE_OK)
        return;
    for (const char *byte = field->value; *byte; byte++) {
        if (*byte < ' ' || *byte > '~')
            return;
    }
    if (!slice_to_string(slice_of(field->value), fetch->version, sizeof fetch->version))
        fetch->version[0] = '\0';
}

static bool read_result(CURL *curl, CURLcode result, const char *cause, struct org_fetch *fetch,
                        struct error *err)
{
    long status = 0;
    if (result == CURLE_FILESIZE_EXCEEDED || fetch->received.failed)
        return FAIL_INVALID(err, "it is larger than %zu MiB; publish a smaller document",
                            (size_t)(ORG_ENVELOPE_LIMIT / MIB));
    if (result == CURLE_PARTIAL_FILE)
        return FAIL_INVALID(err, "it was cut short: %s", cause);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return FAIL(err, ERROR_UNAVAILABLE, "%s; a private root belongs in upstream.ca_file",
                    cause);
    if (result != CURLE_OK)
        return FAIL(err, ERROR_UNAVAILABLE, "%s", *cause ? cause : libcurl.easy_strerror(result));
    libcurl.easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    fetch->unchanged = status == HTTP_NOT_MODIFIED && fetch->known_version;
    if (status != HTTP_OK && !fetch->unchanged)
        return FAIL(err, ERROR_UNAVAILABLE,
                    "the server answered %ld; org.source must give the envelope, with no redirect",
                    status);
    keep_etag(curl, fetch);
    return true;
}

bool org_https_fetch(struct org_fetch *fetch, struct error *err)
{
    AUTO_BUF struct buf roots = {0};
    char cause[CURL_ERROR_SIZE] = "";
    if (!libcurl_load(err) || !bundle_upstream_roots(fetch->settings, &roots, err))
        return false;
    if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return FAIL(err, ERROR_INTERNAL, "cannot initialise libcurl");
    CURL *curl = xcheck(libcurl.easy_init());
    struct curl_slist *fields = NULL;
    if (fetch->known_version) {
        AUTO_FREE char *condition = xformat("If-None-Match: %s", fetch->known_version);
        fields = xcheck(libcurl.slist_append(NULL, condition));
    }
    fetch->received.cap = ORG_ENVELOPE_LIMIT;
    bool ok = ((set_transfer(curl, fetch) && set_route(curl, fetch->settings) &&
                set_trust(curl, buf_slice(&roots)) && SET(curl, HTTPHEADER, fields) &&
                SET(curl, ERRORBUFFER, cause)) ||
               FAIL(err, ERROR_INTERNAL, "libcurl lacks an option; use one built with OpenSSL")) &&
              read_result(curl, libcurl.easy_perform(curl), cause, fetch, err);
    libcurl.easy_cleanup(curl);
    libcurl.slist_free_all(fields);
    libcurl.global_cleanup();
    return ok || FAIL_PREFIX(err, "%s", fetch->settings->org_source);
}
