/* Open descriptors: those that travel with bytes over a Unix socket, and the standard three. */
#pragma once

#include <sys/types.h>

#include "common/slice.h"

#define MOST_DESCRIPTORS 8

struct descriptors {
    int items[MOST_DESCRIPTORS];
    size_t count;
    bool lost; /* more were sent than there was room for, here or in the process */
};

/* As send, with no SIGPIPE. `passed` may be NULL, and stays open. */
MUST_CHECK ssize_t descriptors_send(int fd, struct slice bytes, const struct descriptors *passed);

/* As recv. What came with the bytes is added to `received`, to be closed on exec. */
MUST_CHECK ssize_t descriptors_receive(int fd, void *room, size_t size,
                                       struct descriptors *received);

/* Closes them all and leaves the set empty. */
void descriptors_close(struct descriptors *descriptors);

/* A closed standard descriptor would be reused for a file of the home or a socket, and written to.
 * This fills each with /dev/null, opened the wrong way round so that using it still fails. */
MUST_CHECK bool descriptors_hold_standard(void);
