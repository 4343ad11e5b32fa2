/* The checks of the network. They ask the kernel, by binding a socket that never listens or by
 * connecting one that never sends. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/file.h"
#include "common/owner.h"
#include "policyctl/answer.h"
#include "policyctl/diagnose.h"
#include "policyctl/firewall/firewall.h"
#include "policyctl/run/probe.h"
#include "proxyd/control/listeners.h"
#include "proxyd/control/route.h"
#include "rules/hosts_file.h"

#define SYSTEM_RESOLVER_FILE "/etc/resolv.conf"
#define DNS_PORT 53

#define TEXT_OF(endpoint) endpoint_format(endpoint, (char[ENDPOINT_TEXT_SIZE]){0})

enum trial {
    TRIAL_BIND,
    TRIAL_CONNECT,
};

/* 0, or the errno. */
static int try_socket(enum trial trial, const struct endpoint *endpoint, int type)
{
    static const int on = 1;
    struct sockaddr_storage storage;
    const struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t length = endpoint_to_sockaddr(endpoint, &storage);
    int fd = socket(storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    if (type == SOCK_STREAM)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (storage.ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    int result = trial == TRIAL_BIND ? bind(fd, address, length) : connect(fd, address, length);
    int cause = result == 0 ? 0 : errno;
    close(fd);
    return cause;
}

static bool is_local(const struct address *address)
{
    return try_socket(TRIAL_BIND, &(struct endpoint){.address = *address}, SOCK_DGRAM) == 0;
}

/* Whether what is sent to `target` arrives at one of these listeners. */
static bool arrives_at(const struct endpoint_list *listeners, const struct endpoint *target)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct endpoint *listener = &listeners->items[i];
        bool by_wildcard = address_is_unspecified(&listener->address) &&
                           address_is_ipv4(&listener->address) == address_is_ipv4(&target->address);
        if (listener->port == target->port &&
            (by_wildcard ? is_local(&target->address) : endpoint_equal(listener, target)))
            return true;
    }
    return false;
}

/* Why `server` cannot be answering, or NULL. */
static const char *obstacle_to(const struct endpoint *server, int type)
{
    int cause = try_socket(TRIAL_CONNECT, server, SOCK_DGRAM);
    if (cause)
        return strerror(cause);
    bool vacant = address_is_loopback(&server->address) && !try_socket(TRIAL_BIND, server, type);
    return vacant ? "nothing listens there" : NULL;
}

static int try_unix_listener(const char *home, const struct endpoint *listener)
{
    AUTO_IDENTITY struct own_identity own = {0};
    struct error err;
    if (!owner_become(home, &own, &err))
        return EPERM;
    struct stat info;
    if (lstat(listener->path, &info) == 0 &&
        (!S_ISSOCK(info.st_mode) ||
         try_socket(TRIAL_CONNECT, listener, SOCK_STREAM) != ECONNREFUSED))
        return EADDRINUSE;
    AUTO_FREE char *path = xstrdup(listener->path);
    return faccessat(AT_FDCWD, dirname(path), W_OK | X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static void check_bindable(const char *home, const struct endpoint_list *listeners, int type,
                           struct finding *finding)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct endpoint *listener = &listeners->items[i];
        int cause = listener->path[0] ? try_unix_listener(home, listener)
                                      : try_socket(TRIAL_BIND, listener, type);
        if (cause)
            finding_add(finding, GRADE_FAILED,
                        cause == EADDRINUSE ? "stop what listens there, or choose another address"
                                            : "choose an address that this user can listen on",
                        "cannot listen on %s: %s", TEXT_OF(listener), strerror(cause));
        else
            finding_add(finding, GRADE_OK, NULL, "%s is free", TEXT_OF(listener));
    }
}

/* A listener outlives its address or its file, and then no guest can reach it. */
static void check_bound(const json_t *listeners, struct finding *finding)
{
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        struct endpoint listener;
        struct error err;
        if (!endpoint_parse(json_slice(json_array_get(listeners, i)), &listener, &err))
            finding_add_error(finding, GRADE_WARNING, "use proxyd's own policyctl", &err);
        else if (listener.path[0] ? access(listener.path, F_OK) == 0 : is_local(&listener.address))
            finding_add(finding, GRADE_OK, NULL, "%s is open", TEXT_OF(&listener));
        else
            finding_add(finding, GRADE_FAILED,
                        listener.path[0] ? "restart proxyd" : "give the machine that address again",
                        "%s has gone from under the daemon", TEXT_OF(&listener));
    }
}

void diagnose_listeners(const struct facts *facts, struct finding *finding)
{
    if (facts->status) {
        check_bound(json_object_get(facts->status, "listeners"), finding);
        check_bound(json_object_get(facts->status, "metrics_listeners"), finding);
    } else if (facts_lack_daemon(facts)) {
        const struct shared_listeners shared = listeners_shared(facts->settings);
        for (size_t key = 0; key < COUNT_OF(shared.keys); key++) {
            const struct endpoint_list *list = shared.keys[key].list;
            struct error err;
            check_bindable(facts->home, list, SOCK_STREAM, finding);
            for (size_t i = 0; i < list->count; i++) {
                if (!listeners_check_settings(facts->settings, &list->items[i], &err))
                    finding_add_error(finding, GRADE_FAILED, NULL, &err);
            }
        }
        check_bindable(facts->home, &facts->settings->listen_dns, SOCK_DGRAM, finding);
        check_bindable(facts->home, &facts->sandbox_listeners, SOCK_STREAM, finding);
    }
    if (finding->grade == GRADE_NOT_APPLICABLE)
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "none is known");
}

/* The caller frees the items. With none named, a resolver asks this machine. */
static struct endpoint_list system_servers(void)
{
    AUTO_BUF struct buf text = {0};
    struct endpoint_list servers = {0};
    struct error ignored;
    struct slice rest =
        file_read(SYSTEM_RESOLVER_FILE, MIB, &text, &ignored) ? buf_slice(&text) : SLICE("");
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        const struct slice keyword = SLICE("nameserver");
        if (!slice_starts_with(slice_trim(line), keyword))
            continue;
        AUTO_FREE char *word = xslicedup(slice_trim(slice_skip(slice_trim(line), keyword.len)));
        struct endpoint server = {.port = DNS_PORT};
        if (!address_parse((struct slice){word, strcspn(word, " \t#;%")}, &server.address))
            continue;
        servers.items = xgrow(servers.items, servers.count, sizeof server);
        servers.items[servers.count++] = server;
    }
    if (!servers.count) {
        servers = (struct endpoint_list){xcalloc(1, sizeof *servers.items), 1};
        servers.items->address = address_from_ipv4((const uint8_t[]){127, 0, 0, 1});
        servers.items->port = DNS_PORT;
    }
    return servers;
}

static const char *fault_of_server(const struct settings *settings, const struct endpoint *server)
{
    if (arrives_at(&settings->listen_dns, server))
        return "it is Postern's own listen.dns";
    /* A link-local address names its own interface, and needs no route. */
    bool link_local = server->address.bytes[0] == 0xfe && (server->address.bytes[1] & 0xc0) == 0x80;
    return link_local ? NULL : obstacle_to(server, SOCK_DGRAM);
}

void diagnose_resolver(const struct facts *facts, struct finding *finding)
{
    static const char mend[] = "name one that works: policyctl settings set dns.servers ADDRESS";
    const struct settings *settings = facts->settings;
    bool own = settings->dns_servers.count > 0;
    const char *source = own ? "dns.servers" : SYSTEM_RESOLVER_FILE;
    const struct endpoint_list servers = own ? settings->dns_servers : system_servers();
    size_t usable = 0;
    for (size_t i = 0; i < servers.count; i++) {
        const char *fault = fault_of_server(settings, &servers.items[i]);
        usable += !fault;
        finding_add(finding, fault ? GRADE_WARNING : GRADE_OK, fault ? mend : NULL, "%s (%s): %s",
                    TEXT_OF(&servers.items[i]), source, fault ? fault : "has a route");
    }
    if (!own)
        free(servers.items);
    bool parent_resolves = settings->upstream_proxy.kind == PARENT_SOCKS5H ||
                           (settings->upstream_proxy.kind && settings->upstream_parent_resolves);
    if (!usable && !parent_resolves)
        finding->grade = GRADE_FAILED;

    struct error err;
    struct hosts_file *hosts = hosts_file_read(settings->dns_hosts_file, &err);
    if (!hosts)
        finding_add_error(finding, GRADE_FAILED, "correct the file, or unset dns.hosts_file", &err);
    hosts_file_unref(hosts);
}

static const char *fault_of_parent(const struct settings *settings, const struct destination *at)
{
    struct endpoint parent = {.address = at->host.address, .port = at->port};
    if (!at->host.is_address)
        parent.address = address_from_ipv4((const uint8_t[]){127, 0, 0, 1});
    if (arrives_at(&settings->listen_proxy, &parent))
        return "it is Postern's own listen.proxy";
    const char *fault = obstacle_to(&parent, SOCK_STREAM);
    if (!fault || at->host.is_address)
        return fault;
    parent.address = (struct address){{[15] = 1}}; /* localhost has both */
    return obstacle_to(&parent, SOCK_STREAM) ? fault : NULL;
}

void diagnose_parent(const struct facts *facts, struct finding *finding)
{
    static const char mend[] = "start it, or correct upstream.proxy with policyctl settings set";
    const struct parent *parent = &facts->settings->upstream_proxy;
    char text[PARENT_TEXT_SIZE];
    struct destination at;
    struct error err;
    if (!parent->kind) {
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "upstream.proxy is not set");
    } else if (!route_locate_parent(parent, &at, &err)) {
        finding_add_error(finding, GRADE_FAILED, mend, &err);
    } else if (!at.host.is_address && !host_is_localhost(&at.host)) {
        finding_add(finding, GRADE_OK, NULL, "%s: its name was not looked up",
                    parent_format(parent, true, text));
    } else {
        const char *fault = fault_of_parent(facts->settings, &at);
        finding_add(finding, fault ? GRADE_FAILED : GRADE_OK, fault ? mend : NULL, "%s: %s",
                    parent_format(parent, true, text), fault ? fault : "has a route");
    }
}

static void check_redirect(const struct settings *settings,
                           const struct firewall_redirect *redirect, struct finding *finding)
{
    const struct endpoint_list *list =
        redirect->dns ? &settings->listen_dns : &settings->listen_transparent;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].port == redirect->port &&
            address_is_ipv4(&list->items[i].address) != redirect->ipv6)
            return;
    }
    finding_add(finding, GRADE_FAILED, "run policyctl firewall up again",
                "IPv%d from %s is sent to port %u, which %s does not have", redirect->ipv6 ? 6 : 4,
                redirect->interface, redirect->port,
                redirect->dns ? "listen.dns" : "listen.transparent");
}

static void check_table(const struct facts *facts, const struct firewall_state *state,
                        struct finding *finding)
{
    finding_add(finding, GRADE_OK, NULL, "up");
    for (size_t i = 0; i < state->interface_count; i++) {
        const char *name = state->interfaces[i];
        if (strchr(name, '*') || if_nametoindex(name))
            finding_add(finding, GRADE_OK, NULL, "guards %s", name);
        else
            finding_add(finding, GRADE_WARNING,
                        "start its guest, or run policyctl firewall up again",
                        "it guards %s, and there is no such interface", name);
    }
    for (size_t i = 0; i < state->redirect_count; i++)
        check_redirect(facts->settings, &state->redirects[i], finding);
    if (facts_lack_daemon(facts))
        finding_add(finding, GRADE_WARNING, "start proxyd",
                    "up with no daemon, so guests are cut off");
}

void diagnose_firewall(const struct facts *facts, struct finding *finding)
{
    bool wanted = facts->settings->listen_transparent.count > 0;
    struct firewall_state state;
    struct error err;
    bool seen = firewall_read(&state, &err);
    if (seen && state.up)
        check_table(facts, &state, finding);
    else if (!wanted)
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "listen.transparent is off");
    else if (seen)
        finding_add(finding, GRADE_FAILED, "run policyctl firewall up for the guests' interfaces",
                    "down, so nothing sends guests to listen.transparent");
    else
        finding_add_error(finding, err.code == ERROR_UNAVAILABLE ? GRADE_WARNING : GRADE_FAILED,
                          "use a kernel that has nftables", &err);
}

void diagnose_namespaces(const struct facts *facts, struct finding *finding)
{
    (void)facts;
    struct error err;
    if (confinement_probe(&err))
        finding_add(finding, GRADE_OK, NULL, "policyctl run can confine a command");
    else
        finding_add_error(finding, GRADE_FAILED, "allow this user to make user namespaces", &err);
}
