#include "proxyd/net/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/broker.h"

enum {
    BACKLOG = 8192,
    ORIGINAL_DESTINATION = 80, /* SO_ORIGINAL_DST, whose headers clash with the C library's */
};

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

void listener_tune(int fd, int type, bool ipv6)
{
    if (type == SOCK_DGRAM) {
        set_option(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, 1);
        return;
    }
    /* Accepted sockets inherit these. Our first answer carries the ACK. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
}

static bool bind_inet(int fd, int type, int retiring, const struct endpoint *endpoint)
{
    bool ipv6 = !address_is_ipv4(&endpoint->address);
    if (type == SOCK_STREAM)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (ipv6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    /* The port is shared only for this moment, or a second daemon could bind it unnoticed. */
    if (retiring >= 0) {
        set_option(retiring, SOL_SOCKET, SO_REUSEPORT, 1);
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    }
    bool ok = broker_bind(fd, endpoint) && (type != SOCK_STREAM || listen(fd, BACKLOG) == 0);
    if (ok)
        listener_tune(fd, type, ipv6);
    if (retiring >= 0) {
        set_option(retiring, SOL_SOCKET, SO_REUSEPORT, 0);
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 0);
    }
    return ok;
}

static const char *mend_for(int error)
{
    switch (error) {
    case EADDRINUSE:
        return "stop what listens there, or choose another address";
    case EADDRNOTAVAIL:
        return "choose an address that this machine has";
    case EACCES:
        return "a port under 1024 needs CAP_NET_BIND_SERVICE, and a socket a writable folder";
    case ENOENT:
        return "make its folder first";
    default:
        return "choose another address";
    }
}

int listener_bind(const struct endpoint *endpoint, int type, int retiring, struct error *err)
{
    struct sockaddr_storage storage;
    endpoint_to_sockaddr(endpoint, &storage);
    int fd = socket(storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && (endpoint->path[0] ? broker_bind(fd, endpoint) && listen(fd, BACKLOG) == 0
                                      : bind_inet(fd, type, retiring, endpoint)))
        return fd;
    int error = errno;
    char text[ENDPOINT_TEXT_SIZE];
    error_set(err, ERROR_CONFLICT, "cannot listen on %s: %s; %s", endpoint_format(endpoint, text),
              strerror(error), mend_for(error));
    broker_explain(err);
    if (fd >= 0)
        close(fd);
    return -1;
}

void listener_unbind(const struct endpoint *endpoint, int fd)
{
    close(fd);
    if (endpoint->path[0])
        broker_sweep(endpoint);
}

bool listener_is_sound_after(int error)
{
    static const int passing[] = {EAGAIN,       EINTR,       ECONNABORTED, ENETDOWN,
                                  EPROTO,       ENOPROTOOPT, EHOSTDOWN,    ENONET,
                                  EHOSTUNREACH, EOPNOTSUPP,  ENETUNREACH};
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        if (error == passing[i])
            return true;
    }
    return false;
}

bool listener_local_endpoint(int fd, struct endpoint *local)
{
    struct sockaddr_storage storage = {0};
    socklen_t size = sizeof storage;
    return getsockname(fd, (struct sockaddr *)&storage, &size) == 0 &&
           endpoint_from_sockaddr((struct sockaddr *)&storage, local);
}

bool listener_original_destination(int fd, struct endpoint *destination)
{
    struct sockaddr_storage original = {0};
    struct endpoint ours;
    if (!listener_local_endpoint(fd, &ours))
        return false;
    int level = address_is_ipv4(&ours.address) ? IPPROTO_IP : IPPROTO_IPV6;
    socklen_t size = sizeof original;
    return getsockopt(fd, level, ORIGINAL_DESTINATION, &original, &size) == 0 &&
           endpoint_from_sockaddr((struct sockaddr *)&original, destination) &&
           !endpoint_equal(destination, &ours);
}
