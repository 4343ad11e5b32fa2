#include "proxyd/takeover/handover.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/writer.h"
#include "common/alloc.h"
#include "common/log.h"
#include "proxyd/control/login_keeper.h"
#include "proxyd/control/tenure.h"

#define LOGIN_PATIENCE (10 * SECOND)
#define PAUSE_PATIENCE (10 * SECOND) /* nobody accepts meanwhile */

struct handover {
    const struct estate *estate;

    pthread_mutex_t lock; /* guards these three */
    pthread_t thread;
    bool has_thread, closed;
    atomic_bool busy;

    /* The thread's, until it has been joined. */
    int channel;
    struct follower *follower;
    bool broken;
    struct error breakage;
    atomic_bool ends_service;
};

/* Once this side is shut, the new daemon can no longer say "serving", so both agree on whether it
 * did. */
static bool await_serving(int channel, struct error *err)
{
    struct error again;
    if (wire_expect(channel, "serving", PAUSE_PATIENCE, err))
        return true;
    shutdown(channel, SHUT_RD);
    return wire_expect(channel, "serving", 0, &again);
}

static bool pass_listeners(const struct estate *estate, int channel, struct error *err)
{
    crew_pause(estate->crew);
    if (estate_send_names(estate, channel, err) && await_serving(channel, err))
        return true;
    crew_resume(estate->crew);
    return false;
}

/* The new daemon has had the lock, and may write to the home until it hangs up. */
static void take_home_back(struct handover *handover)
{
    struct control *control = handover->estate->control;
    struct error err;
    shutdown(handover->channel, SHUT_RD);
    if (!wire_wait(handover->channel, 0, FOLLOW_PATIENCE))
        log_warning("changes wait for the new proxyd to exit; kill it if it is stuck");
    wire_wait(handover->channel, 0, WIRE_FOREVER);
    if (!audit_writer_rejoin(control_audit_writer(control), &err))
        log_error("the audit files stay on a branch of their own: %s", err.message);
    handover->broken = !control_catch_up(control, NULL, &handover->breakage);
    if (handover->broken)
        control_yield(control);
}

/* Both daemons hold the lock until this one closes its copy, so it is never free. */
static bool pass_home(struct handover *handover, struct error *err)
{
    const struct estate *estate = handover->estate;
    int channel = handover->channel;
    if (!audit_writer_fork(control_audit_writer(estate->control), err))
        return false;
    bool has_lock = wire_pass(channel, "lock", NULL, control_home_lock(estate->control), err);
    if (has_lock)
        log_info("the new proxyd is opening the home; changes wait until it serves or exits");
    if (has_lock && wire_expect(channel, "started", WIRE_FOREVER, err) &&
        pass_listeners(estate, channel, err))
        return true;
    take_home_back(handover);
    return false;
}

static void step_down(const struct estate *estate)
{
    control_yield(estate->control);
    control_unlock_home(estate->control);
    crew_yield(estate->crew);
    leases_yield(estate->leases);
    predecessors_forget(estate->predecessors);
}

static bool pass_all(struct handover *handover, struct error *err)
{
    const struct estate *estate = handover->estate;
    crew_tick(estate->crew); /* the last counts that it may store */
    leases_hold(estate->leases);
    control_hold(estate->control);
    bool passed = estate_offer(estate, handover->channel, err) &&
                  wire_expect(handover->channel, "rehearsed", WIRE_PATIENCE, err) &&
                  pass_home(handover, err);
    if (passed)
        step_down(estate);
    control_release(estate->control);
    leases_release(estate->leases);
    return passed;
}

static void *run(void *argument)
{
    struct handover *handover = argument;
    struct login_keeper *logins = crew_login_keeper(handover->estate->crew);
    struct error err;
    log_info("a new proxyd asks to take over");
    if (login_keeper_suspend(logins, LOGIN_PATIENCE, &err) && pass_all(handover, &err)) {
        log_info("taken over");
        handover->follower = follower_start(handover->estate->control, handover->channel);
    } else {
        wire_refuse(handover->channel, &err);
        close(handover->channel);
        login_keeper_resume(logins);
        log_warning("the takeover failed%s: %s",
                    handover->broken ? "" : ", and this proxyd carries on", err.message);
    }
    handover->ends_service = handover->follower || handover->broken;
    handover->busy = handover->ends_service;
    if (handover->ends_service)
        kill(getpid(), HANDOVER_SIGNAL);
    return NULL;
}

struct handover *handover_new(const struct estate *estate)
{
    struct handover *handover = xcalloc(1, sizeof *handover);
    handover->estate = estate;
    pthread_mutex_init(&handover->lock, NULL);
    return handover;
}

static bool check_versions(const json_t *versions, struct error *err)
{
    for (size_t i = 0; i < json_array_size(versions); i++) {
        if (json_integer_value(json_array_get(versions, i)) == TAKEOVER_VERSION)
            return true;
    }
    return FAIL(err, ERROR_CONFLICT,
                "proxyd " POSTERN_VERSION " speaks only version %d of the takeover; stop it, and "
                "then start the new one",
                TAKEOVER_VERSION);
}

static bool start_thread(struct handover *handover, int channel, struct error *err)
{
    if (handover->closed)
        return FAIL(err, ERROR_UNAVAILABLE, "it is stopping; start again when it has stopped");
    if (handover->busy)
        return FAIL(err, ERROR_CONFLICT, "another takeover is under way; try again");
    if (handover->has_thread)
        pthread_join(handover->thread, NULL);
    handover->channel = channel;
    handover->busy = true;
    errno = pthread_create(&handover->thread, NULL, run, handover);
    handover->has_thread = errno == 0;
    if (!handover->has_thread)
        handover->busy = false;
    return handover->has_thread || FAIL_ERRNO(err, "it cannot start a thread");
}

bool handover_begin(struct handover *handover, const json_t *request, struct descriptors *passed,
                    struct error *err)
{
    if (passed->count != 1)
        return FAIL_INVALID(err, "a takeover needs its channel; run `proxyd --takeover`");
    int channel = passed->items[0];
    if (!wire_prepare(channel, err))
        return false;
    pthread_mutex_lock(&handover->lock);
    bool begun = check_versions(json_object_get(request, "versions"), err) &&
                 start_thread(handover, channel, err);
    pthread_mutex_unlock(&handover->lock);
    if (begun)
        passed->count = 0;
    else
        wire_refuse(channel, err);
    return begun;
}

bool handover_ends_service(const struct handover *handover)
{
    return handover->ends_service;
}

bool handover_close(struct handover *handover, struct follower **follower, struct error *err)
{
    pthread_mutex_lock(&handover->lock);
    handover->closed = true;
    pthread_mutex_unlock(&handover->lock);
    if (handover->has_thread)
        pthread_join(handover->thread, NULL);
    handover->has_thread = false;
    *follower = handover->follower;
    return !handover->broken ||
           FAIL(err, ERROR_CONFLICT, "a takeover failed, and this proxyd cannot go on: %s",
                handover->breakage.message);
}

void handover_free(struct handover *handover)
{
    if (!handover)
        return;
    if (handover->has_thread)
        pthread_join(handover->thread, NULL);
    pthread_mutex_destroy(&handover->lock);
    free(handover);
}
