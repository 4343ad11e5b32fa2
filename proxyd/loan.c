#include "proxyd/loan.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/alloc.h"
#include "proxyd/net/listener.h"

static const struct {
    const char *purpose;
    int type;
    enum listen_kind kind;
} kinds[] = {
    {"proxy", SOCK_STREAM, LISTEN_PROXY},
    {"transparent", SOCK_STREAM, LISTEN_TRANSPARENT},
    {"dns", SOCK_DGRAM, LISTEN_DNS_UDP},
    {"dns", SOCK_STREAM, LISTEN_DNS_TCP},
};

static int option_of(int fd, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
}

static bool adopt(struct listener *listener, int fd, struct slice purpose)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    int type = option_of(fd, SO_TYPE);
    if (getsockname(fd, (struct sockaddr *)&bound, &size) != 0 ||
        !endpoint_from_sockaddr((struct sockaddr *)&bound, &listener->endpoint) ||
        !address_is_loopback(&listener->endpoint.address) ||
        (type == SOCK_STREAM && !option_of(fd, SO_ACCEPTCONN)))
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].type == type && slice_equal(purpose, slice_of(kinds[i].purpose))) {
            listener->fd = fd;
            listener->gate = (struct gate){.kind = kinds[i].kind, .vouched = true};
            listener_tune(fd, type, bound.ss_family == AF_INET6);
            return fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
        }
    }
    return false;
}

bool loan_accept(struct loan *loan, const json_t *purposes, struct descriptors *sockets,
                 struct error *err)
{
    if (sockets->lost)
        return FAIL_INVALID(err,
                            "not every socket arrived; pass at most %d, and see that proxyd's "
                            "limit on open files leaves room for them",
                            MOST_DESCRIPTORS);
    if (!sockets->count || sockets->count != json_array_size(purposes))
        return FAIL_INVALID(err,
                            "%zu sockets came for %zu `listeners`; pass one for each, and at "
                            "least one, with SCM_RIGHTS",
                            sockets->count, json_array_size(purposes));
    for (size_t i = 0; i < sockets->count; i++) {
        if (!adopt(&loan->listeners[i], sockets->items[i], json_slice(json_array_get(purposes, i))))
            return FAIL_INVALID(err,
                                "listener %zu is of no use; pass a socket on loopback that listens "
                                "for `proxy`, `transparent` or `dns`, or a UDP one for `dns`",
                                i + 1);
    }
    loan->count = sockets->count;
    sockets->count = 0;
    return true;
}

json_t *loan_describe(const struct loan *loan, struct descriptors *sockets)
{
    json_t *purposes = xcheck(json_array());
    for (size_t i = 0; i < loan->count; i++) {
        size_t row = 0;
        while (kinds[row].kind != loan->listeners[i].gate.kind)
            row++;
        json_array_append_new(purposes, json_string(kinds[row].purpose));
        sockets->items[sockets->count++] = loan->listeners[i].fd;
    }
    return purposes;
}

void loan_assign(struct loan *loan, const char *sandbox, const char *sandbox_uid)
{
    INVARIANT(slice_to_string(slice_of(sandbox), loan->sandbox, sizeof loan->sandbox));
    INVARIANT(slice_to_string(slice_of(sandbox_uid), loan->sandbox_uid, sizeof loan->sandbox_uid));
    for (size_t i = 0; i < loan->count; i++)
        memcpy(loan->listeners[i].gate.owner, loan->sandbox, sizeof loan->sandbox);
}

bool loan_is_valid(const struct loan *loan, const struct generation *generation)
{
    const struct sandbox *sandbox = sandbox_find(generation->sandboxes, loan->sandbox);
    return sandbox && strcmp(sandbox->uid, loan->sandbox_uid) == 0;
}

void loan_close(struct loan *loan)
{
    while (loan->count)
        close(loan->listeners[--loan->count].fd);
}
