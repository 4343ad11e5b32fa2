#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proxyd/net/channel.h"
#include "tests/unit/unit.h"

static struct loop loop;
static struct channel *channel;
static int peer;
static bool epoll_is_full;
static unsigned notices;

/* libev calls this one, in place of the C library's. */
__attribute__((visibility("default"))) int epoll_ctl(int epfd, int op, int fd,
                                                     struct epoll_event *event)
{
    if (!epoll_is_full)
        return (int)syscall(SYS_epoll_ctl, epfd, op, fd, event);
    errno = ENOSPC;
    return -1;
}

static void count_notice(void *unused)
{
    (void)unused;
    notices++;
}

static int set_up(void **state)
{
    (void)state;
    int ends[2];
    assert_true(loop_open(&loop));
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    channel = channel_open(&loop, ends[0]);
    assert_non_null(channel);
    channel_own(channel, count_notice, NULL);
    peer = ends[1];
    notices = 0;
    epoll_is_full = true;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    epoll_is_full = false;
    channel_close(channel);
    close(peer);
    loop_close(&loop);
    return 0;
}

static void assert_turn_fails_it(void)
{
    ev_run(loop.ev, EVRUN_NOWAIT);
    loop_settle(&loop);
    assert_true(notices > 0 && channel->ended && channel->write_failed);
    assert_int_equal(channel->error, ENOMEM);
}

static void a_reader_that_cannot_be_watched_fails(void **state)
{
    (void)state;
    assert_turn_fails_it();
}

static void a_writer_that_cannot_be_watched_fails(void **state)
{
    (void)state;
    channel_pause(channel, true);
    channel_await_room(channel);
    assert_turn_fails_it();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_reader_that_cannot_be_watched_fails, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_writer_that_cannot_be_watched_fails, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
