#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "proxyd/api/server.h"
#include "proxyd/control/tenure.h"
#include "tests/unit/scratch.h"

#define POST(name) "POST /v1/operations/" name " HTTP/1.1\r\nHost: postern\r\n"

static char *home;
static struct control *control;
static struct api *api;

static int start(void **state)
{
    struct error err;
    (void)state;
    home = scratch_make();
    control = control_open(&(struct control_options){.home = home, .daemon = true}, &err);
    assert_ok(control, &err);
    int listener = home_listen(home, &err);
    assert_ok(listener >= 0, &err);
    api = api_start(control, NULL, NULL, listener, &err);
    assert_ok(api, &err);
    api_open(api);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    api_stop(api);
    control_close(control);
    return scratch_remove(home);
}

static int connect_and_send(const char *requests)
{
    struct error err;
    int fd = home_connect(home, 0, &err);
    assert_ok(fd >= 0, &err);
    assert_true(file_write_all(fd, slice_of(requests)));
    return fd;
}

/* All that the daemon says until it closes. */
static const char *exchange(const char *requests, struct buf *replies)
{
    struct error err;
    int fd = connect_and_send(requests);
    assert_int_equal(shutdown(fd, SHUT_WR), 0);
    assert_ok(file_read_fd(fd, "the replies", MIB, replies, &err), &err);
    close(fd);
    return buf_string(replies);
}

static void one_connection_carries_errors_and_answers(void **state)
{
    (void)state;
    AUTO_BUF struct buf replies = {0};
    const char *text =
        exchange(POST("chekc") "\r\n" POST("check") "Content-Length: 1\r\n\r\n{" POST(
                     "check") "Content-Length: 19\r\n\r\n{\"target\":\"a.test\"}",
                 &replies);
    static const char *const in_order[] = {
        "HTTP/1.1 404",         "did you mean 'check'", "HTTP/1.1 400",
        "\"code\":\"invalid\"", "HTTP/1.1 200",         "\"allowed\":false",
    };
    for (size_t i = 0; i < COUNT_OF(in_order); i++) {
        assert_contains(text, in_order[i]);
        text = strstr(text, in_order[i]);
    }
}

static void what_is_no_operation_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GET /v1/operations/status HTTP/1.1\r\nHost: postern\r\n\r\n", "HTTP/1.1 405"},
        {"POST /other HTTP/1.1\r\nHost: postern\r\n\r\n", "HTTP/1.1 404"},
        {POST("status") "Transfer-Encoding: chunked\r\n\r\n", "HTTP/1.1 411"},
        {POST("status") "Content-Length: 99999999999\r\n\r\n", "HTTP/1.1 413"},
        {POST("status") "Bad Name: 1\r\n\r\n", "HTTP/1.1 400"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUF struct buf replies = {0};
        assert_contains(exchange(cases[i][0], &replies), cases[i][1]);
        assert_contains(buf_string(&replies), "{\"error\":{\"code\":");
    }
}

static void a_stalled_client_holds_up_neither_others_nor_the_end(void **state)
{
    (void)state;
    AUTO_BUF struct buf replies = {0};
    int stalled = connect_and_send(POST("status") "Content-Length: 2\r\n\r\n{");
    assert_contains(exchange(POST("status") "\r\n", &replies), "\"running\":true");
    api_stop(api);
    api = NULL;
    assert_int_not_equal(access(control_socket_path(control), F_OK), 0);
    close(stalled);
}

static void a_change_after_a_takeover_is_told_to_try_again(void **state)
{
    (void)state;
    AUTO_BUF struct buf replies = {0};
    control_hold(control);
    control_yield(control);
    control_release(control);
    const char *text = exchange(POST("policy.reset") "\r\n", &replies);
    assert_contains(text, "HTTP/1.1 503");
    assert_contains(text, "\"code\":\"home_taken\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(one_connection_carries_errors_and_answers, start, stop),
        cmocka_unit_test_setup_teardown(a_change_after_a_takeover_is_told_to_try_again, start,
                                        stop),
        cmocka_unit_test_setup_teardown(what_is_no_operation_is_refused, start, stop),
        cmocka_unit_test_setup_teardown(a_stalled_client_holds_up_neither_others_nor_the_end, start,
                                        stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
