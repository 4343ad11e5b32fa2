#include "proxyd/http/trouble.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    unsigned status;
    const char *name;
} kinds[] = {
    [TROUBLE_INTERNAL] = {503, "proxy_internal_error"},
    [TROUBLE_LIMIT] = {503, "connection_limit_reached"},
    [TROUBLE_BAD_REQUEST] = {400, "http_request_error"},
    [TROUBLE_GUEST_GONE] = {400, "http_request_error"},
    [TROUBLE_DENIED] = {403, "http_request_denied"},
    [TROUBLE_SECRET] = {502, "proxy_configuration_error"},
    [TROUBLE_DNS] = {502, "dns_error"},
    [TROUBLE_DNS_TIMEOUT] = {504, "dns_timeout"},
    [TROUBLE_REFUSED] = {502, "connection_refused"},
    [TROUBLE_UNROUTABLE] = {502, "destination_ip_unroutable"},
    [TROUBLE_CONNECT_TIMEOUT] = {504, "connection_timeout"},
    [TROUBLE_PARENT] = {502, "destination_unavailable"},
    [TROUBLE_TLS] = {502, "tls_protocol_error"},
    [TROUBLE_CERTIFICATE] = {502, "tls_certificate_error"},
    [TROUBLE_TERMINATED] = {502, "connection_terminated"},
    [TROUBLE_BAD_RESPONSE] = {502, "http_protocol_error"},
    [TROUBLE_INCOMPLETE] = {502, "http_response_incomplete"},
    [TROUBLE_RESPONSE_TIMEOUT] = {504, "http_response_timeout"},
};

struct trouble trouble_of(enum trouble_kind kind, const char *format, ...)
{
    struct trouble trouble = {.kind = kind};
    va_list args;
    va_start(args, format);
    (void)vsnprintf(trouble.cause, sizeof trouble.cause, format, args);
    va_end(args);
    return trouble;
}

struct trouble trouble_out_of_memory(void)
{
    return trouble_of(TROUBLE_INTERNAL, "the proxy is out of memory");
}

struct trouble trouble_invalid_response(const char *cause)
{
    return trouble_of(TROUBLE_BAD_RESPONSE, "the origin's response is invalid: %s", cause);
}

struct trouble trouble_closed_by_proxy(void)
{
    return trouble_of(TROUBLE_TERMINATED, "the proxy closed its connection to the origin");
}

unsigned trouble_status(const struct trouble *trouble)
{
    return kinds[trouble->kind].status;
}

const char *trouble_name(const struct trouble *trouble)
{
    return kinds[trouble->kind].name;
}
