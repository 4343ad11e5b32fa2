#include "proxyd/net/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define BULK (16 * KIB)
#define PIPE_SIZE (1 * MIB)
#define SPLICES_PER_TURN 4

static bool take_pipe(struct pipes *pipes, int ends[2])
{
    if (pipes->spare_count) {
        memcpy(ends, pipes->spare[--pipes->spare_count], sizeof pipes->spare[0]);
        return true;
    }
    if (pipes->open_count == PIPES_PER_WORKER || pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0)
        return false;
    fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_SIZE); /* if refused, the default size will do */
    pipes->open_count++;
    return true;
}

static void give_pipe(struct pipes *pipes, const int ends[2])
{
    memcpy(pipes->spare[pipes->spare_count++], ends, sizeof pipes->spare[0]);
}

static void close_pipe(struct pipes *pipes, const int ends[2])
{
    close(ends[0]);
    close(ends[1]);
    pipes->open_count--;
}

void pipes_close(struct pipes *pipes)
{
    while (pipes->spare_count)
        close_pipe(pipes, pipes->spare[--pipes->spare_count]);
}

static void fill_pipe(struct flow *flow, struct pipes *pipes, struct channel *from)
{
    bool was_readable = from->readable;
    from->readable = false;
    if (!take_pipe(pipes, flow->pipe)) {
        flow->bulk = false;
        return;
    }
    ssize_t got = splice(channel_fd(from), NULL, flow->pipe[1], NULL, PIPE_SIZE,
                         SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (got > 0) {
        flow->piped = (uint32_t)got;
        return;
    }
    /* An ordinary read tells an end from urgent data, at which splice also stops. */
    if (got < 0 && errno != EAGAIN && errno != EINVAL)
        channel_end_input(from, errno);
    flow->bulk = !was_readable && got < 0 && errno == EAGAIN;
    give_pipe(pipes, flow->pipe);
}

static bool empty_pipe(struct flow *flow, struct pipes *pipes, struct channel *to)
{
    ssize_t sent = splice(flow->pipe[0], NULL, channel_fd(to), NULL, flow->piped,
                          SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (sent < 0 && errno != EAGAIN)
        return false;
    if (sent > 0) {
        flow->piped -= (uint32_t)sent;
        flow->moved += (size_t)sent;
    }
    if (flow->piped)
        channel_await_room(to);
    else
        give_pipe(pipes, flow->pipe);
    return true;
}

/* While bulk flows, more has mostly come by the time that a pipeful is out. */
static void pass_through_pipe(struct flow *flow, struct pipes *pipes, struct channel *from,
                              struct channel *to)
{
    if (from->readable && !flow->piped && channel_is_flushed(to))
        fill_pipe(flow, pipes, from);
    for (int done = 1; flow->piped && !to->write_failed; done++) {
        if (!empty_pipe(flow, pipes, to))
            channel_fail_output(to, errno);
        if (flow->piped || done == SPLICES_PER_TURN || from->ended)
            return;
        fill_pipe(flow, pipes, from);
    }
}

static void copy(struct flow *flow, struct channel *from, struct channel *to)
{
    struct slice bytes = buf_slice(&from->in);
    channel_write(to, bytes);
    flow->moved += bytes.len;
    flow->bulk = bytes.len >= BULK && !channel_ssl(from) && !channel_ssl(to);
    buf_consume(&from->in, bytes.len);
    buf_free(&from->in);
}

bool flow_pump(struct flow *flow, struct pipes *pipes, struct channel *from, struct channel *to)
{
    if (buf_len(&from->in))
        copy(flow, from, to);
    pass_through_pipe(flow, pipes, from, to);
    if (to->write_failed) {
        /* What `to` sent before it failed may still be on its way, so only this flow ends. */
        flow_stop(flow, pipes);
        channel_pause(from, true);
        return !from->write_failed && !(to->ended && from->shut);
    }
    from->lent = flow->bulk;
    channel_pause(from, flow->piped || channel_is_congested(to) ||
                            (from->readable && !channel_is_flushed(to)));
    if (!from->ended || flow->piped)
        return true;
    if (from->error)
        return !channel_is_flushed(to);
    channel_shut(to, true);
    return true;
}

void flow_stop(struct flow *flow, struct pipes *pipes)
{
    if (flow->piped)
        close_pipe(pipes, flow->pipe);
    flow->piped = 0;
}
