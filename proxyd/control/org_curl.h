/* What every transfer with an organisation's source has in common. No route or root comes from the
 * environment: in a prepared shell the proxy and CA variables name Postern itself. */
#pragma once

#include "common/settings.h"
#include "proxyd/control/libcurl.h"

#define CURL_SET(curl, option, value)                                                              \
    (libcurl.easy_setopt(curl, CURLOPT_##option, value) == CURLE_OK)

#define FAIL_CURL_OPTION(err)                                                                      \
    FAIL(err, ERROR_INTERNAL, "libcurl lacks an option; use one built with OpenSSL")

/* It must not move while it is open. */
struct org_curl {
    CURL *curl;
    char cause[CURL_ERROR_SIZE];
};

/* Sets the URL, the route and TLS, reading the files that the settings name, and has bodies
 * appended to `received`. Close it whatever the result. */
MUST_CHECK bool org_curl_open(struct org_curl *transfer, const struct settings *settings,
                              const char *url, struct buf *received, struct error *err);

/* Takes a zeroed one too. */
void org_curl_close(struct org_curl *transfer);

/* ERROR_UNAVAILABLE, with the cause, unless the result is CURLE_OK. */
MUST_CHECK bool org_curl_check(const struct org_curl *transfer, CURLcode result, struct error *err);
