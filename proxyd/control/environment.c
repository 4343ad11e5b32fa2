#include "proxyd/control/environment.h"

#include "common/base64.h"
#include "common/home.h"
#include "common/text.h"
#include "mitm-ca/ca.h"
#include "proxyd/control/bundle.h"
#include "proxyd/control/sentinels.h"
#include "rules/host.h"

enum value {
    VALUE_PROXY_URL,
    VALUE_NO_PROXY,
    VALUE_ON,
    VALUE_BUNDLE_PATH,
    VALUE_CA_BASE64,
    VALUE_JAVA_OPTIONS,
    VALUE_COUNT,
};

static const struct variable {
    const char *name;
    enum value value;
} variables[] = {
    {"HTTP_PROXY", VALUE_PROXY_URL},
    {"HTTPS_PROXY", VALUE_PROXY_URL},
    {"http_proxy", VALUE_PROXY_URL},
    {"https_proxy", VALUE_PROXY_URL},
    {"NO_PROXY", VALUE_NO_PROXY},
    {"no_proxy", VALUE_NO_PROXY},
    {"NODE_USE_ENV_PROXY", VALUE_ON},
    {"SSL_CERT_FILE", VALUE_BUNDLE_PATH},
    {"CURL_CA_BUNDLE", VALUE_BUNDLE_PATH},
    {"GIT_SSL_CAINFO", VALUE_BUNDLE_PATH},
    {"REQUESTS_CA_BUNDLE", VALUE_BUNDLE_PATH},
    {"PIP_CERT", VALUE_BUNDLE_PATH},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", VALUE_BUNDLE_PATH},
    {"NODE_EXTRA_CA_CERTS", VALUE_BUNDLE_PATH},
    {"npm_config_cafile", VALUE_BUNDLE_PATH},
    {"JAVA_TOOL_OPTIONS", VALUE_JAVA_OPTIONS},
    {"PROXY_CA_CERT_B64", VALUE_CA_BASE64},
};

/* These decide what programs run and load, or which proxy they use. */
static const char *const vital_variables[] = {
    TOKEN_VARIABLE, "PATH",         "HOME",      "SHELL",        "IFS",
    "ENV",          "BASH_ENV",     "TMPDIR",    "NODE_OPTIONS", "NODE_PATH",
    "PYTHONPATH",   "PYTHONHOME",   "PERL5LIB",  "PERL5OPT",     "RUBYOPT",
    "GCONV_PATH",   "SSL_CERT_DIR", "ALL_PROXY", "all_proxy",
};

static bool is_reserved(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        if (strcmp(variables[i].name, variable) == 0)
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(vital_variables); i++) {
        if (strcmp(vital_variables[i], variable) == 0)
            return true;
    }
    return slice_starts_with(slice_of(variable), SLICE("LD_"));
}

bool environment_check_variable(const char *variable, struct error *err)
{
    return !variable || !is_reserved(variable) ||
           FAIL_INVALID(err,
                        "the variable %s cannot hold a sentinel, since the sandbox's programs "
                        "depend on it; choose another name",
                        SHOWN(slice_of(variable)));
}

const struct endpoint *environment_listener(const struct settings *settings,
                                            const struct sandbox *sandbox)
{
    if (sandbox->has_listener)
        return sandbox->listener.path[0] ? NULL : &sandbox->listener;

    /* A guest with addresses of its own is elsewhere, and cannot reach a listener on loopback. */
    bool remote = sandbox->sources.count && !address_is_loopback(&sandbox->sources.items[0].base);
    const struct endpoint *first = NULL;
    for (size_t i = 0; i < settings->listen_proxy.count; i++) {
        const struct endpoint *listener = &settings->listen_proxy.items[i];
        if (listener->path[0])
            continue;
        if (address_is_loopback(&listener->address) != remote)
            return listener;
        first = first ? first : listener;
    }
    return first;
}

static bool append_own_address(struct buf *url, const struct settings *settings,
                               const struct sandbox *sandbox, struct error *err)
{
    const struct endpoint *listener = environment_listener(settings, sandbox);
    if (!listener)
        return FAIL_INVALID(err,
                            "sandbox '%s' %s, and a proxy URL needs a host and a port; give the "
                            "one that leads there from the guest with --proxy-address HOST:PORT",
                            sandbox->name,
                            sandbox->has_listener ? "listens on a Unix socket"
                                                  : "has no TCP listener, nor has listen.proxy");
    char text[ENDPOINT_TEXT_SIZE];
    if (address_is_unspecified(&listener->address))
        buf_printf(url, "%s:%u", address_is_ipv4(&listener->address) ? "127.0.0.1" : "[::1]",
                   listener->port);
    else
        buf_append_string(url, endpoint_format(listener, text));
    return true;
}

static bool append_proxy_url(struct buf *url, const struct settings *settings,
                             const struct sandbox *sandbox,
                             const struct environment_options *options, struct error *err)
{
    buf_append_string(url, "http://");
    if (sandbox->has_token && !options->vouched)
        buf_printf(url, "%s:%s@", sandbox->name,
                   options->token ? options->token : "${" TOKEN_VARIABLE "}");
    if (!options->proxy_address)
        return append_own_address(url, settings, sandbox, err);
    /* As it was given: to the guest, host.docker.internal is not localhost. */
    buf_append_string(url, options->proxy_address);
    return true;
}

bool environment_check_options(const struct environment_options *options, struct error *err)
{
    const char *address = options->proxy_address, *path = options->ca_path;
    struct destination proxy;
    if (address && !destination_parse(slice_of(address), 0, &proxy, err))
        return FAIL_PREFIX(err, "--proxy-address '%s' is not HOST:PORT", SHOWN(slice_of(address)));
    if (!path || (path[0] && !strpbrk(path, "\r\n")))
        return true;
    return FAIL_INVALID(err, "--ca-path '%s' is no path; give the bundle's place in the guest",
                        SHOWN(slice_of(path)));
}

/* The JVM splits its options at white space outside quotes, and knows no escapes. */
static void append_java_path(struct buf *out, const char *path)
{
    const char *quote = strpbrk(path, " \t\v\f'\"") ? "\"" : "";
    buf_append_string(out, quote);
    for (const char *c = path; *c; c++)
        buf_append(out, *c == '"' ? SLICE("\"'\"'\"") : (struct slice){c, 1});
    buf_append_string(out, quote);
}

/* No token goes in, since the JVM prints these options whenever it starts. */
static void append_java_options(struct buf *out, const char *url, const char *bundle)
{
    const char *at = strrchr(url, '@');
    const char *host = at ? at + 1 : url + strlen("http://");
    const char *colon = strrchr(host, ':');
    static const char *const schemes[] = {"http", "https"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        buf_printf(out, "-D%s.proxyHost=%.*s -D%s.proxyPort=%s ", schemes[i], (int)(colon - host),
                   host, schemes[i], colon + 1);
    buf_append_string(out, "-Dhttp.nonProxyHosts=localhost|127.0.0.1|[::1] "
                           "-Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStore=");
    append_java_path(out, bundle);
    buf_append_string(out, JAVA_STORE_SUFFIX);
}

json_t *environment_build(const struct call *call, const struct sandbox *sandbox,
                          const struct environment_options *options, struct error *err)
{
    AUTO_BUF struct buf url = {.secret = true};
    if (!environment_check_options(options, err) ||
        !append_proxy_url(&url, call->current->settings, sandbox, options, err) ||
        !bundle_refresh(call->control, err))
        return NULL;
    json_auto_t *sentinels = sentinels_list(call->db, sandbox->name, err);
    if (!sentinels)
        return NULL;

    AUTO_FREE char *bundle = home_path(call->control->home, BUNDLE_FILE);
    AUTO_BUF struct buf ca = {0};
    base64_encode(&ca, ca_pem(call->current->ca));
    AUTO_BUF struct buf java = {0};
    append_java_options(&java, buf_string(&url), options->ca_path ? options->ca_path : bundle);
    const struct slice values[VALUE_COUNT] = {
        [VALUE_PROXY_URL] = buf_slice(&url),
        [VALUE_NO_PROXY] = SLICE("localhost,127.0.0.1,::1"),
        [VALUE_ON] = SLICE("1"),
        [VALUE_BUNDLE_PATH] = slice_of(options->ca_path ? options->ca_path : bundle),
        [VALUE_JAVA_OPTIONS] = buf_slice(&java),
        [VALUE_CA_BASE64] = buf_slice(&ca),
    };
    json_t *environment = JSON_PACK("{}");
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        json_put(environment, variables[i].name, json_text(values[variables[i].value]));
    const char *variable;
    json_t *placeholder;
    json_object_foreach (sentinels, variable, placeholder) {
        if (options->inherits || !json_is_null(placeholder))
            json_put(environment, variable, json_incref(placeholder));
    }
    return environment;
}
