#include "policyctl/firewall/netlink.h"

#include <errno.h>
#include <stdalign.h>

#define ANSWER_SIZE 32768 /* the most that the kernel puts in one datagram of a dump */
#define DUMP_ATTEMPTS 100

/* A batch must fit the send buffer. Only real root may pass the system's limit on that. */
static void make_room(int fd, const struct iovec *parts, size_t count)
{
    int size = ANSWER_SIZE;
    for (size_t i = 0; i < count; i++)
        size += (int)parts[i].iov_len;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size) != 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

/* The kernel reports a batch's errors in order, so they all precede the last acknowledgement. */
static bool read_answer(const struct mnl_socket *link, mnl_cb_t each, void *context)
{
    alignas(struct nlmsghdr) char answer[ANSWER_SIZE];
    int result = MNL_CB_OK;
    while (result == MNL_CB_OK) {
        ssize_t length = mnl_socket_recvfrom(link, answer, sizeof answer);
        if (length < 0)
            return false;
        result = mnl_cb_run(answer, (size_t)length, 0, 0, each, context);
    }
    return result == MNL_CB_STOP;
}

bool netlink_exchange(int bus, struct iovec *parts, size_t count, mnl_cb_t each, void *context)
{
    struct mnl_socket *link = mnl_socket_open2(bus, SOCK_CLOEXEC);
    if (!link)
        return false;
    int fd = mnl_socket_get_fd(link);
    make_room(fd, parts, count);
    const struct msghdr request = {.msg_iov = parts, .msg_iovlen = count};
    bool done = sendmsg(fd, &request, 0) >= 0 && read_answer(link, each, context);
    int cause = errno;
    mnl_socket_close(link);
    errno = cause;
    return done;
}

bool netlink_should_repeat(int attempts)
{
    return errno == EINTR && attempts < DUMP_ATTEMPTS; /* libmnl's word for NLM_F_DUMP_INTR */
}
