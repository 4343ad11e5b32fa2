/* One conditional GET. */
#include "common/alloc.h"
#include "proxyd/control/org_curl.h"
#include "proxyd/control/org_source.h"
#include "rules/org_envelope.h"

enum {
    CONNECT_SECONDS = 10,
    TOTAL_SECONDS = 30,
    HTTP_OK = 200,
    HTTP_NOT_MODIFIED = 304,
};

static int is_cancelled(void *context, curl_off_t expected, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent)
{
    (void)expected, (void)got, (void)to_send, (void)sent;
    const struct org_fetch *fetch = context;
    return atomic_load(fetch->cancelled);
}

static bool set_limits(CURL *curl, struct org_fetch *fetch)
{
    return CURL_SET(curl, CONNECTTIMEOUT, (long)CONNECT_SECONDS) &&
           CURL_SET(curl, TIMEOUT, (long)TOTAL_SECONDS) &&
           CURL_SET(curl, MAXFILESIZE, (long)ORG_ENVELOPE_LIMIT) &&
           CURL_SET(curl, XFERINFOFUNCTION, is_cancelled) && CURL_SET(curl, XFERINFODATA, fetch) &&
           CURL_SET(curl, NOPROGRESS, 0L);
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

static bool read_result(const struct org_curl *transfer, CURLcode result, struct org_fetch *fetch,
                        struct error *err)
{
    long status = 0;
    if (result == CURLE_FILESIZE_EXCEEDED || fetch->received.failed)
        return FAIL_INVALID(err, "it is larger than %zu MiB; publish a smaller document",
                            (size_t)(ORG_ENVELOPE_LIMIT / MIB));
    if (result == CURLE_PARTIAL_FILE)
        return FAIL_INVALID(err, "it was cut short: %s", transfer->cause);
    if (!org_curl_check(transfer, result, err))
        return false;
    libcurl.easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    fetch->unchanged = status == HTTP_NOT_MODIFIED && fetch->known_version;
    if (status != HTTP_OK && !fetch->unchanged)
        return FAIL(err, ERROR_UNAVAILABLE,
                    "the server answered %ld; org.source must give the envelope, with no redirect",
                    status);
    keep_etag(transfer->curl, fetch);
    return true;
}

static bool get(const struct org_curl *transfer, struct org_fetch *fetch, struct error *err)
{
    CURL *curl = transfer->curl;
    struct curl_slist *fields = NULL;
    if (fetch->known_version) {
        AUTO_FREE char *condition = xformat("If-None-Match: %s", fetch->known_version);
        fields = xcheck(libcurl.slist_append(NULL, condition));
    }
    bool ok = ((set_limits(curl, fetch) && CURL_SET(curl, HTTPHEADER, fields)) ||
               FAIL_CURL_OPTION(err)) &&
              read_result(transfer, libcurl.easy_perform(curl), fetch, err);
    libcurl.slist_free_all(fields);
    return ok;
}

bool org_https_fetch(struct org_fetch *fetch, struct error *err)
{
    const char *url = fetch->settings->org_source;
    struct org_curl transfer;
    fetch->received.cap = ORG_ENVELOPE_LIMIT;
    bool ok = org_curl_open(&transfer, fetch->settings, url, &fetch->received, err) &&
              get(&transfer, fetch, err);
    org_curl_close(&transfer);
    return ok || FAIL_PREFIX(err, "%s", url);
}
