#include "proxyd/takeover/follower.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "audit/seal.h"
#include "common/log.h"
#include "proxyd/control/call.h"
#include "proxyd/control/tenure.h"
#include "proxyd/takeover/wire.h"

enum {
    EXIT_OVERDUE = 2,
};

struct follower {
    struct control *control;
    int channel; /* shutting its reading side cuts the follower off */
    pthread_t threads[2];
    size_t thread_count;
    atomic_bool stopping;
    sem_t stopped;
};

static bool follow_change(struct follower *follower, struct error *err)
{
    AUTO_MESSAGE struct message message = {0};
    if (!wire_receive(follower->channel, WIRE_FOREVER, &message, err))
        return false;
    control_hold(follower->control);
    bool ok = control_catch_up(follower->control, json_object_get(message.body, "settings"), err);
    control_release(follower->control);
    return ok && wire_send(follower->channel, "changed", NULL, NULL, err);
}

static void *follow(void *argument)
{
    struct follower *follower = argument;
    struct error err;
    while (follow_change(follower, &err))
        continue;
    if (!follower->stopping)
        log_error("ending now, since changes no longer reach this proxyd: %s", err.message);
    shutdown(follower->channel, SHUT_RD);
    return NULL;
}

/* Workers go on forwarding while another thread is stuck, on a slow disk for one. */
static void *enforce_end(void *argument)
{
    struct follower *follower = argument;
    wire_wait(follower->channel, POLLRDHUP, WIRE_FOREVER);
    int64_t until = clock_monotonic() + END_PATIENCE;
    const struct timespec deadline = {until / SECOND, until % SECOND * 1000};
    if (TEMP_FAILURE_RETRY(sem_clockwait(&follower->stopped, CLOCK_MONOTONIC, &deadline)) == 0)
        return NULL;
    _exit(EXIT_OVERDUE); /* with no word, since the log may be what is stuck */
}

struct follower *follower_start(struct control *control, int channel)
{
    void *(*const jobs[])(void *) = {enforce_end, follow};
    struct follower *follower = xcalloc(1, sizeof *follower);
    follower->control = control;
    follower->channel = channel;
    sem_init(&follower->stopped, 0, 0);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        int failure = pthread_create(&follower->threads[i], NULL, jobs[i], follower);
        if (failure) {
            log_error("ending now, with no thread to follow changes: %s", strerror(failure));
            shutdown(channel, SHUT_RD);
            break;
        }
        follower->thread_count++;
    }
    return follower;
}

bool follower_is_cut_off(const struct follower *follower)
{
    return wire_wait(follower->channel, POLLRDHUP, 0);
}

void follower_stop(struct follower *follower)
{
    follower->stopping = !follower_is_cut_off(follower);
    shutdown(follower->channel, SHUT_RD);
    if (follower->thread_count > 1)
        pthread_join(follower->threads[1], NULL);
    sem_post(&follower->stopped);
    if (follower->thread_count > 0)
        pthread_join(follower->threads[0], NULL);
}

void follower_end(struct follower *follower)
{
    struct seal_link last;
    struct error err;
    if (!control_end_branch(follower->control, &last, &err) ||
        !wire_send(follower->channel, "ended", JSON_PACK("{s:o}", "seal", seal_link_to_json(&last)),
                   NULL, &err))
        log_warning("this proxyd's audit files are not joined to its successor's: %s", err.message);
    close(follower->channel);
    sem_destroy(&follower->stopped);
    free(follower);
}
