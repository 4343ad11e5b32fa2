/* One direction of a tunnel. Small messages go through the channels' buffers. Once a flow proves
 * to be bulk it goes by splice, through a pipe that it holds only while the pipe holds bytes. */
#pragma once

#include "proxyd/net/channel.h"

enum {
    PIPES_PER_WORKER = 16, /* Linux gives a user 64 MiB of pipes, and then only tiny ones */
};

/* A worker's pipes. Zero it. When all are in use, flows copy instead. */
struct pipes {
    int spare[PIPES_PER_WORKER][2];
    size_t spare_count, open_count;
};

void pipes_close(struct pipes *pipes);

/* Zero it. */
struct flow {
    uint64_t moved;
    uint32_t piped; /* bytes in the pipe; there is a pipe only while this is not 0 */
    int pipe[2];
    bool bulk;
};

/* Moves what can be moved, and passes on the end of input. Call it on each of either channel's
 * callbacks. False once either side has failed. */
MUST_CHECK bool flow_pump(struct flow *flow, struct pipes *pipes, struct channel *from,
                          struct channel *to);

void flow_stop(struct flow *flow, struct pipes *pipes);
