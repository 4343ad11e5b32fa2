#include "common/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

union ancillary {
    char bytes[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
    struct cmsghdr header;
};

ssize_t descriptors_send(int fd, struct slice bytes, const struct descriptors *passed)
{
    union ancillary ancillary = {0};
    struct iovec data = {(void *)bytes.ptr, bytes.len};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (passed && passed->count) {
        size_t size = passed->count * sizeof(int);
        message.msg_control = &ancillary;
        message.msg_controllen = CMSG_SPACE(size);
        ancillary.header.cmsg_len = CMSG_LEN(size);
        ancillary.header.cmsg_level = SOL_SOCKET;
        ancillary.header.cmsg_type = SCM_RIGHTS;
        memcpy(ancillary.bytes + CMSG_LEN(0), passed->items, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
}

static void keep(struct descriptors *received, const struct cmsghdr *header)
{
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
        if (received->count < MOST_DESCRIPTORS) {
            received->items[received->count++] = fd;
        } else {
            close(fd);
            received->lost = true;
        }
    }
}

ssize_t descriptors_receive(int fd, void *room, size_t size, struct descriptors *received)
{
    union ancillary ancillary;
    struct iovec data = {room, size};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &ancillary,
                             .msg_controllen = sizeof ancillary};
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC));
    if (count < 0)
        return count;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        keep(received, header);
    if (message.msg_flags & MSG_CTRUNC)
        received->lost = true;
    return count;
}

void descriptors_close(struct descriptors *descriptors)
{
    for (size_t i = 0; i < descriptors->count; i++)
        close(descriptors->items[i]);
    *descriptors = (struct descriptors){0};
}

bool descriptors_hold_standard(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return false;
    }
    return true;
}
