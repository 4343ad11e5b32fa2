#include "proxyd/metrics/server.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "proxyd/http/h1_head.h"
#include "proxyd/metrics/routes.h"
#include "proxyd/metrics/spares.h"
#include "proxyd/metrics/survey.h"
#include "proxyd/net/listener.h"

#define CLIENT_PATIENCE (5 * SECOND) /* to send a request, and again to take the response */
#define SURVEY_PATIENCE (2 * SECOND)
#define BACKOFF (100 * MILLISECOND)
#define READ_SIZE (4 * KIB)

enum {
    MOST_VISITS = 32,
};

enum visit_state {
    VISIT_READING,
    VISIT_WAITING, /* for the survey */
    VISIT_WRITING,
    VISIT_LEAVING, /* closing over unread bytes would reset the response away */
};

/* A connection, which carries one request. */
struct visit {
    struct link link;
    struct metrics *metrics;
    enum visit_state state;
    ev_io watcher;
    struct deadline deadline;
    struct buf input, output;
    struct h1_head_reader reader;
    const struct page *page;
    bool head_only;
    struct ticket ticket;
};

struct metrics {
    pthread_t thread;
    pthread_mutex_t lock; /* over all the rest; the thread holds it unless it sleeps */
    struct loop loop;
    ev_async wake;
    bool stopping;
    struct survey *survey;
    struct spares spares;
    struct list visits; /* oldest first */
    size_t visit_count;
};

static struct metrics *metrics_of(struct ev_loop *ev)
{
    return CONTAINER_OF((struct loop *)ev_userdata(ev), struct metrics, loop);
}

static void end_visit(struct visit *visit)
{
    struct metrics *metrics = visit->metrics;
    ev_io_stop(metrics->loop.ev, &visit->watcher);
    deadline_stop(&visit->deadline);
    spares_take_back(&metrics->spares, visit->watcher.fd);
    buf_free(&visit->input);
    buf_free(&visit->output);
    metrics->visit_count--;
    loop_free_later(&metrics->loop, &visit->link);
}

static void enter(struct visit *visit, enum visit_state state)
{
    struct ev_loop *ev = visit->metrics->loop.ev;
    visit->state = state;
    ev_io_stop(ev, &visit->watcher);
    ev_io_set(&visit->watcher, visit->watcher.fd, state == VISIT_WRITING ? EV_WRITE : EV_READ);
    if (state != VISIT_WAITING)
        ev_io_start(ev, &visit->watcher);
    if (state != VISIT_LEAVING)
        deadline_set(&visit->deadline, state == VISIT_WAITING ? SURVEY_PATIENCE : CLIENT_PATIENCE);
}

static void answer(struct visit *visit)
{
    struct report report;
    survey_report(visit->metrics->survey, visit->ticket, &report);
    routes_answer(visit->page, &report, visit->head_only, &visit->output);
    survey_release(visit->metrics->survey, &report);
    enter(visit, VISIT_WRITING);
}

static void parse_request(struct visit *visit)
{
    static const struct http_limits limits = {.head_bytes = 16 * KIB, .head_fields = 64};
    __attribute__((cleanup(arena_release))) struct arena arena = {0};
    struct http_head head = {0};
    enum h1_result result =
        h1_read_request(&visit->reader, buf_slice(&visit->input), &limits, &arena, &head);
    if (result == H1_MORE)
        return;
    if (result == H1_BAD)
        routes_refuse(visit->reader.fault.status, visit->reader.fault.cause, false, &visit->output);
    else
        visit->page = routes_find(&head, &visit->output);
    if (visit->page) {
        visit->head_only = http_method_is(&head, "HEAD");
        visit->ticket = survey_ask(visit->metrics->survey, visit->page->needs_status);
    }
    enter(visit, visit->page ? VISIT_WAITING : VISIT_WRITING);
}

/* These two are false when the visit is over. */
static bool receive(struct visit *visit)
{
    char *room = buf_reserve(&visit->input, READ_SIZE);
    ssize_t count = room ? recv(visit->watcher.fd, room, READ_SIZE, 0) : 0;
    if (count > 0 && visit->state == VISIT_READING) {
        buf_commit(&visit->input, (size_t)count);
        parse_request(visit);
    }
    return count > 0 || (count < 0 && errno == EAGAIN);
}

static bool transmit(struct visit *visit)
{
    if (visit->output.failed)
        return false;
    struct slice bytes = buf_slice(&visit->output);
    ssize_t count = send(visit->watcher.fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN;
    buf_consume(&visit->output, (size_t)count);
    if (!buf_len(&visit->output)) {
        shutdown(visit->watcher.fd, SHUT_WR);
        enter(visit, VISIT_LEAVING);
    }
    return true;
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev;
    struct visit *visit = CONTAINER_OF(watcher, struct visit, watcher);
    if ((events & EV_ERROR) || !(visit->state == VISIT_WRITING ? transmit(visit) : receive(visit)))
        end_visit(visit);
}

static void on_deadline(struct deadline *deadline)
{
    struct visit *visit = CONTAINER_OF(deadline, struct visit, deadline);
    if (visit->state == VISIT_WAITING)
        answer(visit);
    else
        end_visit(visit);
}

static void start_visit(struct metrics *metrics, int fd)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit) {
        spares_take_back(&metrics->spares, fd);
        return;
    }
    visit->metrics = metrics;
    list_append(&metrics->visits, &visit->link);
    metrics->visit_count++;
    deadline_init(&visit->deadline, &metrics->loop, on_deadline);
    ev_io_init(&visit->watcher, on_ready, fd, EV_READ);
    enter(visit, VISIT_READING);
}

/* Ends the oldest visit that waits for its client. False if there is none. */
static bool make_room(struct metrics *metrics)
{
    LIST_EACH (link, &metrics->visits) {
        struct visit *visit = CONTAINER_OF(link, struct visit, link);
        if (visit->state != VISIT_WAITING) {
            end_visit(visit);
            return true;
        }
    }
    return false;
}

static int accept_visit(struct metrics *metrics, int listener)
{
    if (metrics->visit_count == MOST_VISITS && !make_room(metrics)) {
        errno = EBUSY;
        return -1;
    }
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE))
        return fd;
    if (!metrics->spares.count)
        make_room(metrics);
    spares_release_one(&metrics->spares);
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_connection(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct metrics *metrics = metrics_of(ev);
    int fd = accept_visit(metrics, watcher->fd);
    bool sound = fd >= 0 || listener_is_sound_after(errno);
    if (fd >= 0)
        start_visit(metrics, fd);
    if (sound && !(events & EV_ERROR)) /* with which libev has stopped the watcher */
        return;
    ev_io_stop(ev, watcher);
    deadline_set(&CONTAINER_OF(watcher, struct listener, watcher)->backoff, BACKOFF);
}

static void on_backoff(struct deadline *deadline)
{
    const struct loop *loop = deadline->timer.data;
    ev_io_start(loop->ev, &CONTAINER_OF(deadline, struct listener, backoff)->watcher);
}

static void on_wake(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)events;
    struct metrics *metrics = CONTAINER_OF(watcher, struct metrics, wake);
    LIST_EACH (link, &metrics->visits) {
        struct visit *visit = CONTAINER_OF(link, struct visit, link);
        if (metrics->stopping)
            end_visit(visit);
        else if (visit->state == VISIT_WAITING &&
                 survey_is_answered(metrics->survey, visit->ticket))
            answer(visit);
    }
    if (metrics->stopping)
        ev_break(ev, EVBREAK_ALL);
}

static void unlock(struct ev_loop *ev)
{
    pthread_mutex_unlock(&metrics_of(ev)->lock);
}

static void lock(struct ev_loop *ev)
{
    pthread_mutex_lock(&metrics_of(ev)->lock);
}

static void *run_thread(void *ev)
{
    pthread_setname_np(pthread_self(), "proxyd-metrics");
    lock(ev);
    ev_run(ev, 0);
    unlock(ev);
    return NULL;
}

static bool start_threads(struct metrics *metrics, struct control *control,
                          struct worker *const *workers, struct error *err)
{
    metrics->survey = survey_start(control, workers, metrics->loop.ev, &metrics->wake, err);
    if (!metrics->survey)
        return false;
    int error = pthread_create(&metrics->thread, NULL, run_thread, metrics->loop.ev);
    if (error) {
        survey_stop(metrics->survey);
        return FAIL(err, ERROR_INTERNAL, "cannot start a thread for listen.metrics: %s",
                    strerror(error));
    }
    return true;
}

struct metrics *metrics_start(struct control *control, struct worker *const *workers,
                              struct error *err)
{
    struct metrics *metrics = xcalloc(1, sizeof *metrics);
    if (!loop_open(&metrics->loop)) {
        error_set_errno(err, "cannot make an event loop for listen.metrics");
        free(metrics);
        return NULL;
    }
    struct ev_loop *ev = metrics->loop.ev;
    pthread_mutex_init(&metrics->lock, NULL);
    metrics->loop.lock = &metrics->lock;
    ev_async_init(&metrics->wake, on_wake);
    ev_async_start(ev, &metrics->wake);
    if (spares_open(&metrics->spares, err) && start_threads(metrics, control, workers, err))
        return metrics;
    metrics_free(metrics);
    return NULL;
}

bool metrics_listen(struct metrics *metrics, struct listener *listener)
{
    struct ev_loop *ev = metrics->loop.ev;
    lock(ev);
    bool is_new = ev_cb(&listener->watcher) == NULL;
    if (is_new) {
        deadline_init(&listener->backoff, &metrics->loop, on_backoff);
        ev_io_init(&listener->watcher, on_connection, listener->fd, EV_READ);
        ev_io_start(ev, &listener->watcher);
        ev_async_send(ev, &metrics->wake);
    }
    unlock(ev);
    return is_new;
}

void metrics_unlisten(struct metrics *metrics, struct listener *listener)
{
    lock(metrics->loop.ev);
    ev_io_stop(metrics->loop.ev, &listener->watcher);
    deadline_stop(&listener->backoff);
    unlock(metrics->loop.ev);
}

void metrics_stop(struct metrics *metrics)
{
    if (!metrics)
        return;
    lock(metrics->loop.ev);
    metrics->stopping = true;
    ev_async_send(metrics->loop.ev, &metrics->wake);
    unlock(metrics->loop.ev);
    pthread_join(metrics->thread, NULL);
    survey_stop(metrics->survey);
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    survey_free(metrics->survey);
    spares_close(&metrics->spares);
    loop_close(&metrics->loop);
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}
