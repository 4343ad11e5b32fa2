#include "proxyd/control/login_keeper.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "credstore/keyring_logins.h"
#include "credstore/oauth.h"
#include "credstore/row.h"
#include "proxyd/control/change.h"

#define RETRY_INTERVAL (2 * SECOND)
#define SUSPEND_POLL (10 * MILLISECOND)

struct login_keeper {
    struct control *control;
    pthread_t thread;
    struct list unsaved; /* the thread's own: in a supply, and still to be stored */
    int64_t retry_at;    /* monotonic */

    pthread_mutex_t lock;
    pthread_cond_t signal;
    struct list queue;
    bool running;

    atomic_size_t unfinished; /* calls under way, and updates that are not yet stored */
    atomic_bool suspended;
};

static struct login_update *update_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct login_update, link) : NULL;
}

struct login_update *login_update_new(struct keyring *keyring, const struct credential *credential,
                                      const struct sandbox *sandbox)
{
    struct login_update *update = calloc(1, sizeof *update);
    if (!update)
        return NULL;
    update->payload.secret = true;
    atomic_init(&update->references, 1);
    update->keyring = keyring_ref(keyring);
    update->credential = credential;
    memcpy(update->sandbox, sandbox->name, sizeof update->sandbox);
    memcpy(update->sandbox_uid, sandbox->uid, sizeof update->sandbox_uid);
    return update;
}

void login_update_unref(struct login_update *update)
{
    if (!update || atomic_fetch_sub(&update->references, 1) != 1)
        return;
    buf_free(&update->payload);
    keyring_unref(update->keyring);
    free(update);
}

static json_t *op_keep(struct call *call, struct error *err)
{
    const struct login_update *update = call->context;
    const struct credential *credential = update->credential;
    const struct sandbox *sandbox = sandbox_find(call->current->sandboxes, update->sandbox);
    enum login_standing standing =
        keyring_login_standing(call->current->keyring, credential->supply);
    if (!sandbox || strcmp(sandbox->uid, update->sandbox_uid) != 0 || standing == LOGIN_GONE) {
        error_set(err, ERROR_NOT_FOUND, "its sandbox, its kit or the login has been removed");
        return NULL;
    }
    const struct secret_terms terms = {
        .kind = SECRET_OAUTH,
        .sandbox = update->sandbox,
        .name = credential->name.ptr,
        .hosts = credential->oauth->hosts,
        .auth_endpoint = credential->oauth->endpoint,
        .source = SOURCE_OAUTH,
    };
    const struct slice payload = buf_slice(&update->payload);
    if (payload.len
            ? !secret_row_put(call->db, call->control->home, &terms, payload, call->now, err)
            : !secret_row_remove(call->db, &terms, err))
        return NULL;
    /* A keyring that knew nothing of the row would carry the supply past the row's removal. */
    if (standing == LOGIN_AWAITED)
        change_drop_keyring(call->change);
    change_made(call->change, terms.name, terms.sandbox,
                JSON_PACK("{s:s, s:s}", "endpoint", terms.auth_endpoint, "event",
                          !payload.len      ? "forgotten"
                          : update->renewed ? "refreshed"
                                            : "logged_in"));
    return JSON_PACK("{}");
}

static bool save(struct login_keeper *keeper, struct login_update *update, struct error *err)
{
    static const struct operation keep = {"secrets.oauth", op_keep, OPERATION_CHANGES};
    json_auto_t *answer = control_run_with(keeper->control, &keep, update, getuid(), err);
    return answer != NULL;
}

static void drop(struct login_keeper *keeper, struct login_update *update)
{
    keeper->unfinished--;
    link_remove(&update->link);
    login_update_unref(update);
}

static void retry_unsaved(struct login_keeper *keeper)
{
    LIST_EACH (link, &keeper->unsaved) {
        struct error err;
        if (save(keeper, update_of(link), &err) || err.code == ERROR_NOT_FOUND)
            drop(keeper, update_of(link));
    }
    keeper->retry_at = clock_monotonic() + RETRY_INTERVAL;
}

static void drop_superseded(struct login_keeper *keeper, const struct supply *supply)
{
    LIST_EACH (link, &keeper->unsaved) {
        if (update_of(link)->credential->supply == supply)
            drop(keeper, update_of(link));
    }
}

static bool supply_login(const struct login_update *update)
{
    struct supply *supply = update->credential->supply;
    struct error err;
    return buf_len(&update->payload) ? oauth_fill_supply(supply, buf_slice(&update->payload), &err)
                                     : supply_put(supply, &(struct supply_content){0});
}

static void end_turn(const struct login_update *update)
{
    const char *failure = NULL;
    if (update->refused)
        failure = "its new tokens could not be kept";
    else if (!buf_len(&update->payload))
        failure = "the token endpoint refused its refresh token; log in again";
    if (update->fetched)
        supply_end_turn(update->credential->supply, failure, clock_monotonic());
    else
        supply_yield_turn(update->credential->supply);
}

static void keep(struct login_keeper *keeper, struct login_update *update)
{
    struct error err;
    bool saved = save(keeper, update, &err);
    bool owed = !saved && update->renewed && err.code != ERROR_NOT_FOUND;
    if (!saved)
        log_error("the login to %s from sandbox %s was not stored%s: %s",
                  update->credential->name.ptr, update->sandbox,
                  owed ? ", and is kept in memory until it can be" : "", err.message);
    if (saved || owed)
        drop_superseded(keeper, update->credential->supply);
    update->refused = !(saved || owed) || !supply_login(update);
    end_turn(update);
    if (!owed) {
        drop(keeper, update);
        return;
    }
    if (!list_first(&keeper->unsaved))
        keeper->retry_at = clock_monotonic() + RETRY_INTERVAL;
    list_append(&keeper->unsaved, &update->link);
}

/* NULL when it is time to retry, or to stop. */
static struct login_update *await_update(struct login_keeper *keeper, bool *running)
{
    const struct timespec retry = {keeper->retry_at / SECOND, keeper->retry_at % SECOND * 1000};
    int result = 0;
    pthread_mutex_lock(&keeper->lock);
    while (keeper->running && !list_first(&keeper->queue) && result == 0)
        result =
            list_first(&keeper->unsaved)
                ? pthread_cond_clockwait(&keeper->signal, &keeper->lock, CLOCK_MONOTONIC, &retry)
                : pthread_cond_wait(&keeper->signal, &keeper->lock);
    struct login_update *update = update_of(list_pop(&keeper->queue));
    *running = keeper->running || update;
    pthread_mutex_unlock(&keeper->lock);
    return update;
}

static void *run(void *argument)
{
    struct login_keeper *keeper = argument;
    for (bool running = true; running;) {
        struct login_update *update = await_update(keeper, &running);
        if (update)
            keep(keeper, update);
        else
            retry_unsaved(keeper);
    }
    LIST_EACH (link, &keeper->unsaved) {
        log_error("the login to %s from sandbox %s is lost, since it could not be stored",
                  update_of(link)->credential->name.ptr, update_of(link)->sandbox);
        drop(keeper, update_of(link));
    }
    return NULL;
}

struct login_keeper *login_keeper_new(struct control *control)
{
    struct login_keeper *keeper = xcalloc(1, sizeof *keeper);
    keeper->control = control;
    pthread_mutex_init(&keeper->lock, NULL);
    pthread_cond_init(&keeper->signal, NULL);
    return keeper;
}

bool login_keeper_start(struct login_keeper *keeper, struct error *err)
{
    pthread_mutex_lock(&keeper->lock);
    int error = pthread_create(&keeper->thread, NULL, run, keeper);
    keeper->running = error == 0;
    pthread_mutex_unlock(&keeper->lock);
    errno = error;
    return error == 0 || FAIL_ERRNO(err, "cannot start the thread that stores OAuth logins");
}

bool login_keeper_submit(struct login_keeper *keeper, struct login_update *update)
{
    pthread_mutex_lock(&keeper->lock);
    bool taken = keeper->running;
    if (taken) {
        atomic_fetch_add(&update->references, 1);
        keeper->unfinished++;
        list_append(&keeper->queue, &update->link);
        pthread_cond_signal(&keeper->signal);
    }
    pthread_mutex_unlock(&keeper->lock);
    return taken;
}

bool login_keeper_begin_call(struct login_keeper *keeper)
{
    keeper->unfinished++; /* first, so that a suspension sees it or is seen */
    if (!keeper->suspended)
        return true;
    keeper->unfinished--;
    return false;
}

void login_keeper_end_call(struct login_keeper *keeper)
{
    keeper->unfinished--;
}

bool login_keeper_suspend(struct login_keeper *keeper, int64_t patience, struct error *err)
{
    keeper->suspended = true;
    for (int64_t until = clock_monotonic() + patience; keeper->unfinished; usleep(SUSPEND_POLL)) {
        if (clock_monotonic() >= until)
            return FAIL(err, ERROR_UNAVAILABLE,
                        "an OAuth login is under way or not yet stored, and would be lost; try "
                        "again");
    }
    return true;
}

void login_keeper_resume(struct login_keeper *keeper)
{
    keeper->suspended = false;
}

void login_keeper_stop(struct login_keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    bool running = keeper->running;
    keeper->running = false;
    pthread_cond_signal(&keeper->signal);
    pthread_mutex_unlock(&keeper->lock);
    if (running)
        pthread_join(keeper->thread, NULL);
}

void login_keeper_free(struct login_keeper *keeper)
{
    pthread_cond_destroy(&keeper->signal);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper);
}
