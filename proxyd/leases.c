#include "proxyd/leases.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "proxyd/control/call.h"
#include "proxyd/loan.h"

enum {
    LEASE_LIMIT = 1024,
};

struct lease {
    struct link link;
    struct loan loan;
    int connection;
    uid_t caller;
    bool owns_sandbox;
};

struct leases {
    struct control *control;
    struct crew *crew;
    int poller; /* an event's pointer is its lease, or NULL for `stop` */
    int stop;
    pthread_t watcher;

    pthread_rwlock_t activity; /* shared while a lease begins or ends; taken first */
    bool yielded;              /* under `activity` */

    pthread_mutex_t lock;
    struct list all;
    size_t count;
    int64_t last_ended;
    bool retired;
};

static void remove_sandbox(struct control *control, const char *name, uid_t caller)
{
    struct error err;
    json_auto_t *request = JSON_PACK("{s:s}", "name", name);
    json_auto_t *answer = control_call(control, "sandboxes.remove", request, caller, &err);
    if (!answer && err.code != ERROR_NOT_FOUND)
        log_warning("the temporary sandbox %s stays until the next start: %s", name, err.message);
}

void leases_remove_leftovers(struct control *control)
{
    struct generation *generation = control_current(control);
    for (size_t i = 0; i < sandbox_count(generation->sandboxes); i++) {
        const struct sandbox *sandbox = sandbox_at(generation->sandboxes, i);
        if (sandbox->temporary)
            remove_sandbox(control, sandbox->name, getuid());
    }
    generation_unref(generation);
}

static struct lease *lease_new(struct leases *leases, uid_t caller, struct error *err)
{
    struct lease *lease = NULL;
    pthread_mutex_lock(&leases->lock);
    if (leases->retired) {
        error_set(err, ERROR_UNAVAILABLE, "proxyd is stopping; try again");
    } else if (leases->count == LEASE_LIMIT) {
        error_set(err, ERROR_CONFLICT, "proxyd already serves %d runs; wait for one to end",
                  LEASE_LIMIT);
    } else {
        lease = xcalloc(1, sizeof *lease);
        lease->connection = -1;
        lease->caller = caller;
        list_append(&leases->all, &lease->link);
        leases->count++;
    }
    pthread_mutex_unlock(&leases->lock);
    return lease;
}

/* The sandbox may have been removed meanwhile, and its name given to another. */
static bool has_own_sandbox(struct control *control, const struct lease *lease)
{
    struct generation *generation = control_current(control);
    bool has = lease->owns_sandbox && loan_is_valid(&lease->loan, generation);
    generation_unref(generation);
    return has;
}

/* The connection closes last, so a client that waits for that knows that all is gone. */
static void lease_end(struct leases *leases, struct lease *lease)
{
    crew_recall(leases->crew, &lease->loan);
    if (!leases->yielded && has_own_sandbox(leases->control, lease))
        remove_sandbox(leases->control, lease->loan.sandbox, lease->caller);
    if (lease->connection >= 0) {
        /* Closing would not do this while the API still has its copy. */
        epoll_ctl(leases->poller, EPOLL_CTL_DEL, lease->connection, NULL);
        close(lease->connection);
    }
    pthread_mutex_lock(&leases->lock);
    link_remove(&lease->link);
    leases->count--;
    leases->last_ended = clock_monotonic();
    pthread_mutex_unlock(&leases->lock);
    free(lease);
}

static void *watch(void *argument)
{
    struct leases *leases = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(leases->poller, &event, 1, -1) != 1)
            continue;
        if (!event.data.ptr)
            return NULL;
        pthread_rwlock_rdlock(&leases->activity);
        if (!leases->yielded) /* or it is gone already */
            lease_end(leases, event.data.ptr);
        pthread_rwlock_unlock(&leases->activity);
    }
}

/* From here on the lease is the watcher's, which may end it at any moment. */
static bool hand_to_watcher(struct leases *leases, struct lease *lease, int connection,
                            struct error *err)
{
    struct epoll_event event = {.events = EPOLLRDHUP, .data.ptr = lease};
    lease->connection = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    return (lease->connection >= 0 &&
            epoll_ctl(leases->poller, EPOLL_CTL_ADD, lease->connection, &event) == 0) ||
           FAIL_ERRNO(err, "proxyd cannot watch the lease");
}

static json_t *establish(struct leases *leases, struct lease *lease,
                         const struct lease_request *request, struct error *err)
{
    const json_t *body = request->body;
    if (!loan_accept(&lease->loan, json_object_get(body, "listeners"), request->sockets, err))
        return NULL;
    json_auto_t *answer = control_open_lease(leases->control, body, request->caller, err);
    if (!answer)
        return NULL;
    lease->owns_sandbox = !json_is_string(json_object_get(body, "sandbox"));
    loan_assign(&lease->loan, json_string_value(json_object_get(answer, "name")),
                json_string_value(json_object_get(answer, "sandbox_uid")));
    return crew_borrow(leases->crew, &lease->loan, err) &&
                   hand_to_watcher(leases, lease, request->connection, err)
               ? json_incref(answer)
               : NULL;
}

json_t *leases_open(struct leases *leases, const struct lease_request *request, struct error *err)
{
    pthread_rwlock_rdlock(&leases->activity);
    struct lease *lease = lease_new(leases, request->caller, err);
    json_t *answer = lease ? establish(leases, lease, request, err) : NULL;
    if (lease && !answer)
        lease_end(leases, lease);
    pthread_rwlock_unlock(&leases->activity);
    return answer;
}

bool leases_adopt(struct leases *leases, const struct lease_deed *deed, struct error *err)
{
    const char *name, *uid;
    json_int_t caller;
    int owns_sandbox;
    json_t *purposes;
    if (json_unpack(deed->terms, "{s:s, s:s, s:I, s:b, s:o}", "sandbox", &name, "sandbox_uid", &uid,
                    "caller", &caller, "owns_sandbox", &owns_sandbox, "listeners",
                    &purposes) != 0 ||
        strlen(name) >= SANDBOX_NAME_SIZE || strlen(uid) >= UUID_SIZE)
        return FAIL_INVALID(err, "its terms cannot be read");
    struct lease *lease = lease_new(leases, (uid_t)caller, err);
    if (!lease)
        return false;
    lease->owns_sandbox = owns_sandbox;
    bool lends = json_array_size(purposes); /* not once its sandbox has been removed */
    if (lends && !loan_accept(&lease->loan, purposes, deed->sockets, err))
        return false;
    loan_assign(&lease->loan, name, uid);
    return (!lends || crew_borrow(leases->crew, &lease->loan, err)) &&
           hand_to_watcher(leases, lease, deed->connection, err);
}

void leases_hold(struct leases *leases)
{
    pthread_rwlock_wrlock(&leases->activity);
}

void leases_release(struct leases *leases)
{
    pthread_rwlock_unlock(&leases->activity);
}

bool leases_each(struct leases *leases, lease_fn *visit, void *context, struct error *err)
{
    LIST_EACH (link, &leases->all) {
        const struct lease *lease = CONTAINER_OF(link, struct lease, link);
        struct descriptors sockets = {0};
        json_auto_t *terms =
            JSON_PACK("{s:s, s:s, s:I, s:b, s:o}", "sandbox", lease->loan.sandbox, "sandbox_uid",
                      lease->loan.sandbox_uid, "caller", (json_int_t)lease->caller, "owns_sandbox",
                      lease->owns_sandbox, "listeners", loan_describe(&lease->loan, &sockets));
        if (!visit(context, &(struct lease_deed){terms, lease->connection, &sockets}, err))
            return false;
    }
    return true;
}

static void end_all(struct leases *leases)
{
    LIST_EACH (link, &leases->all)
        lease_end(leases, CONTAINER_OF(link, struct lease, link));
}

void leases_yield(struct leases *leases)
{
    leases->yielded = true;
    pthread_mutex_lock(&leases->lock);
    leases->retired = true;
    pthread_mutex_unlock(&leases->lock);
    end_all(leases);
}

bool leases_retire(struct leases *leases, int64_t linger)
{
    pthread_mutex_lock(&leases->lock);
    bool idle = !leases->count && clock_monotonic() - leases->last_ended >= linger;
    leases->retired |= idle;
    pthread_mutex_unlock(&leases->lock);
    return idle;
}

static bool start_watcher(struct leases *leases)
{
    struct epoll_event event = {.events = EPOLLIN};
    leases->poller = epoll_create1(EPOLL_CLOEXEC);
    leases->stop = eventfd(0, EFD_CLOEXEC);
    if (leases->poller < 0 || leases->stop < 0 ||
        epoll_ctl(leases->poller, EPOLL_CTL_ADD, leases->stop, &event) != 0)
        return false;
    int result = pthread_create(&leases->watcher, NULL, watch, leases);
    errno = result;
    return result == 0;
}

static void leases_free(struct leases *leases)
{
    if (leases->poller >= 0)
        close(leases->poller);
    if (leases->stop >= 0)
        close(leases->stop);
    pthread_mutex_destroy(&leases->lock);
    pthread_rwlock_destroy(&leases->activity);
    free(leases);
}

struct leases *leases_start(struct control *control, struct crew *crew, struct error *err)
{
    struct leases *leases = xcalloc(1, sizeof *leases);
    leases->control = control;
    leases->crew = crew;
    leases->last_ended = clock_monotonic();
    pthread_mutex_init(&leases->lock, NULL);
    pthread_rwlock_init(&leases->activity, NULL);
    if (start_watcher(leases))
        return leases;
    error_set_errno(err, "cannot start the thread that watches leases");
    leases_free(leases);
    return NULL;
}

void leases_stop(struct leases *leases)
{
    if (!leases)
        return;
    (void)eventfd_write(leases->stop, 1);
    pthread_join(leases->watcher, NULL);
    end_all(leases);
    leases_free(leases);
}
