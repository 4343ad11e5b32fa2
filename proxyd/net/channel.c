#include "proxyd/net/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxyd/net/channel_tls.h"

#define READ_SIZE (64 * KIB)
#define CONGESTED (64 * KIB)

/* Owners hold back long before this. It stops a peer that provokes TLS alerts and reads none. */
#define OUTPUT_CAP (32 * MIB)

static size_t queued(const struct channel *channel)
{
    return buf_len(&channel->out) + (channel->tls ? buf_len(&channel->tls->staged) : 0);
}

static void update_reader(struct channel *channel)
{
    bool connecting = channel->establishing && !channel->tls;
    if (channel->paused || channel->ended || channel->closed || connecting)
        ev_io_stop(channel->loop->ev, &channel->reader);
    else
        ev_io_start(channel->loop->ev, &channel->reader);
}

void channel_end_input(struct channel *channel, int error)
{
    if (channel->ended)
        return;
    channel->ended = true;
    channel->error = error ? error : channel->reset_error;
    update_reader(channel);
}

static void notify_owner(struct channel *channel)
{
    channel->owes_notice = false;
    if (channel->notify)
        channel->notify(channel->owner);
    if (buf_len(&channel->in) == 0)
        buf_free(&channel->in);
}

static void receive(struct channel *channel)
{
    /* Asking for a little less lets a few leftover bytes share the block. */
    size_t size = buf_len(&channel->in) ? READ_SIZE / 2 : READ_SIZE;
    char *room = buf_reserve(&channel->in, size);
    ssize_t got = room ? recv(channel_fd(channel), room, size, 0) : -1;
    if (got > 0)
        buf_commit(&channel->in, (size_t)got);
    else if (got == 0 || !room || (errno != EAGAIN && errno != EINTR))
        channel_end_input(channel, got == 0 ? 0 : room ? errno : ENOMEM);
}

static void on_readable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev;
    struct channel *channel = CONTAINER_OF(watcher, struct channel, reader);
    if (events & EV_ERROR) /* epoll has no room for the socket, and libev has given it up */
        channel_fail_output(channel, ENOMEM);
    else if (channel->lent)
        channel->readable = true;
    else if (channel->tls)
        channel_tls_read(channel, true);
    else
        receive(channel);
    notify_owner(channel);
}

void channel_fail_output(struct channel *channel, int error)
{
    /* The failed send took the socket's error, so reading would now find only a clean end. */
    if (error == ECONNRESET || error == ETIMEDOUT)
        channel->reset_error = error;
    if (error == ENOMEM)
        channel_end_input(channel, error);
    channel->owes_notice |= !channel->write_failed;
    channel->write_failed = true;
    buf_free(&channel->out);
}

static void send_output(struct channel *channel)
{
    if (channel->tls)
        channel_tls_flush(channel);
    struct slice bytes = buf_slice(&channel->out);
    if (channel->write_failed || channel->out.failed || bytes.len > OUTPUT_CAP) {
        channel_fail_output(channel, channel->write_failed ? EPIPE : ENOMEM);
    } else if (bytes.len && !ev_is_active(&channel->writer)) {
        ssize_t sent = send(channel_fd(channel), bytes.ptr, bytes.len, MSG_NOSIGNAL);
        if (sent > 0)
            buf_consume(&channel->out, (size_t)sent);
        else if (errno != EAGAIN && errno != EINTR)
            channel_fail_output(channel, errno);
    }
    if (buf_len(&channel->out)) {
        ev_io_start(channel->loop->ev, &channel->writer);
        return;
    }
    buf_free(&channel->out);
    channel->owes_notice |= channel->awaits_drain;
    channel->awaits_drain = false;
    if (channel->shutting && !channel->shut) {
        shutdown(channel_fd(channel), SHUT_WR);
        channel->shut = channel->owes_notice = true;
    }
}

static void run_task(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, task);
    send_output(channel);
    if (channel->owes_notice)
        notify_owner(channel);
}

static void finish_connecting(struct channel *channel)
{
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(channel_fd(channel), SOL_SOCKET, SO_ERROR, &error, &size) != 0)
        error = errno;
    channel->establishing = false;
    if (error)
        channel_end_input(channel, error);
    update_reader(channel);
}

static void on_writable(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, writer);
    ev_io_stop(ev, watcher);
    if (events & EV_ERROR)
        channel_fail_output(channel, ENOMEM);
    if (channel->establishing && !channel->tls)
        finish_connecting(channel);
    channel_poke(channel);
}

static struct channel *create(struct loop *loop, int fd)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel) {
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    channel->loop = loop;
    channel->task.run = run_task;
    ev_io_init(&channel->reader, on_readable, fd, EV_READ);
    ev_io_init(&channel->writer, on_writable, fd, EV_WRITE);
    return channel;
}

struct channel *channel_open(struct loop *loop, int fd)
{
    struct channel *channel = create(loop, fd);
    if (channel)
        update_reader(channel);
    return channel;
}

struct channel *channel_connect(struct loop *loop, const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_sockaddr(endpoint, &address);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
    /* A peer on this machine has answered by the time we ask again, which spares a wait. */
    int result = connect(fd, (struct sockaddr *)&address, length);
    if (result != 0 && errno == EINPROGRESS)
        result = connect(fd, (struct sockaddr *)&address, length);
    if (result != 0 && errno != EALREADY) {
        int error = errno;
        close(fd);
        errno = error;
        return NULL;
    }
    struct channel *channel = create(loop, fd);
    if (!channel)
        return NULL;
    channel->establishing = result != 0;
    if (channel->establishing)
        channel_await_room(channel);
    else
        channel_poke(channel);
    update_reader(channel);
    return channel;
}

void channel_acknowledge(struct channel *channel)
{
    setsockopt(channel_fd(channel), IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
}

void channel_poke(struct channel *channel)
{
    if (channel->closed)
        return;
    channel->owes_notice = true;
    loop_defer(channel->loop, &channel->task);
}

void channel_pause(struct channel *channel, bool paused)
{
    if (channel->paused == paused)
        return;
    channel->paused = paused;
    update_reader(channel);
}

struct buf *channel_output(struct channel *channel)
{
    INVARIANT(!channel->closed);
    loop_defer(channel->loop, &channel->task);
    return channel->tls ? &channel->tls->staged : &channel->out;
}

void channel_write(struct channel *channel, struct slice bytes)
{
    struct buf *output = channel_output(channel);
    if (channel->tls)
        channel_tls_write(channel, bytes);
    else
        buf_append(output, bytes);
}

bool channel_is_congested(struct channel *channel)
{
    return queued(channel) >= CONGESTED && !channel_is_flushed(channel);
}

bool channel_is_flushed(struct channel *channel)
{
    channel->awaits_drain |= queued(channel) > 0;
    return queued(channel) == 0;
}

size_t channel_weight(const struct channel *channel)
{
    const struct channel_tls *tls = channel->tls;
    return (size_t)channel->in.size + channel->out.size +
           (tls ? (size_t)tls->early.size + tls->staged.size : 0);
}

void channel_await_room(struct channel *channel)
{
    ev_io_start(channel->loop->ev, &channel->writer);
}

void channel_shut(struct channel *channel, bool clean)
{
    if (channel->shutting)
        return;
    if (clean && channel->tls)
        channel_tls_notify_close(channel);
    channel->shutting = true;
    loop_defer(channel->loop, &channel->task);
}

static void free_channel(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, task);
    buf_free(&channel->in);
    if (channel->parent_login)
        explicit_bzero(channel->parent_login, strlen(channel->parent_login));
    free(channel->parent_login);
    loop_free_later(channel->loop, &channel->task.link);
}

void channel_close(struct channel *channel)
{
    if (!channel || channel->closed)
        return;
    channel->closed = true;
    channel->notify = NULL;
    ev_io_stop(channel->loop->ev, &channel->reader);
    ev_io_stop(channel->loop->ev, &channel->writer);
    close(channel_fd(channel));
    if (channel->tls)
        channel_tls_free(channel);
    buf_free(&channel->out);
    /* Whoever is reading the input further up the stack may still hold a slice of it. */
    channel->task.run = free_channel;
    loop_defer(channel->loop, &channel->task);
}

void channel_reset(struct channel *channel)
{
    const struct linger at_once = {.l_onoff = 1};
    if (channel && !channel->closed)
        setsockopt(channel_fd(channel), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    channel_close(channel);
}
