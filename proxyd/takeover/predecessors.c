#include "proxyd/takeover/predecessors.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "audit/seal.h"
#include "audit/writer.h"
#include "common/list.h"
#include "common/log.h"
#include "proxyd/control/call.h"
#include "proxyd/control/tenure.h"
#include "proxyd/takeover/wire.h"

#define LAST_WORD_PATIENCE (END_PATIENCE + SECOND)

struct predecessor {
    struct link link;
    int channel;
    json_t *introduction;
};

struct predecessors {
    struct control *control;
    pthread_mutex_t lock; /* with control_hold to change the list; either is enough to read it */
    struct list all;
    atomic_size_t count;
};

static struct predecessor *predecessor_of(struct link *link)
{
    return CONTAINER_OF(link, struct predecessor, link);
}

static long long pid_of(const struct predecessor *one)
{
    return json_integer_value(json_object_get(one->introduction, "pid"));
}

static void drop(struct predecessors *all, struct predecessor *one)
{
    pthread_mutex_lock(&all->lock);
    link_remove(&one->link);
    all->count--;
    pthread_mutex_unlock(&all->lock);
    close(one->channel);
    json_decref(one->introduction);
    free(one);
}

/* `last_word` is "ended", or else whatever came in its place. */
static void see_off(struct predecessors *all, struct predecessor *one,
                    const struct message *last_word)
{
    struct seal_link last;
    struct error err;
    if (!message_is(last_word, "ended") ||
        !seal_link_from_json(json_object_get(last_word->body, "seal"), &last))
        log_warning("the earlier proxyd (pid %lld) gave no last seal, so its audit files are not "
                    "joined",
                    pid_of(one));
    else if (audit_writer_join(control_audit_writer(all->control), &last, &err))
        log_info("the earlier proxyd (pid %lld) has ended", pid_of(one));
    else
        log_error("the audit files of the earlier proxyd (pid %lld) are not joined yet: %s",
                  pid_of(one), err.message);
    drop(all, one);
}

/* Its last word comes once its connections are closed. A late "changed" may come first. */
static void dismiss(struct predecessors *all, struct predecessor *one)
{
    AUTO_MESSAGE struct message word = {0};
    struct error err;
    shutdown(one->channel, SHUT_WR);
    while (wire_receive(one->channel, LAST_WORD_PATIENCE, &word, &err) &&
           message_is(&word, "changed"))
        continue;
    see_off(all, one, &word);
}

static void await_confirmation(struct predecessors *all, struct predecessor *one, int64_t until)
{
    AUTO_MESSAGE struct message answer = {0};
    struct error err;
    int64_t left = until - clock_monotonic();
    if (wire_receive(one->channel, left > 0 ? left : 0, &answer, &err)) {
        if (message_is(&answer, "changed"))
            return;
        if (message_is(&answer, "ended")) {
            see_off(all, one, &answer);
            return;
        }
    }
    log_warning("the earlier proxyd (pid %lld) did not confirm a change, so it must end",
                pid_of(one));
    dismiss(all, one);
}

static void announce(void *context, bool new_settings)
{
    struct predecessors *all = context;
    struct error err;
    LIST_EACH (link, &all->all) {
        json_t *settings = new_settings ? control_settings_origin(all->control) : NULL;
        if (!wire_send(predecessor_of(link)->channel, "change",
                       JSON_PACK("{s:o*}", "settings", settings), NULL, &err))
            dismiss(all, predecessor_of(link));
    }
    int64_t until = clock_monotonic() + FOLLOW_PATIENCE;
    LIST_EACH (link, &all->all)
        await_confirmation(all, predecessor_of(link), until);
}

static void describe(void *context, json_t *status)
{
    struct predecessors *all = context;
    json_t *draining = JSON_PACK("[]");
    pthread_mutex_lock(&all->lock);
    LIST_EACH (link, &all->all) {
        const struct predecessor *one = predecessor_of(link);
        json_push(draining,
                  JSON_PACK("{s:I, s:o}", "pid", (json_int_t)pid_of(one), "version",
                            json_text(json_slice(json_object_get(one->introduction, "release")))));
    }
    pthread_mutex_unlock(&all->lock);
    json_put(status, "predecessors", draining);
}

struct predecessors *predecessors_new(struct control *control)
{
    struct predecessors *all = xcalloc(1, sizeof *all);
    all->control = control;
    pthread_mutex_init(&all->lock, NULL);
    control_set_followers(control, &(struct control_followers){all, announce, describe});
    return all;
}

void predecessors_end(struct predecessors *all)
{
    if (!all)
        return;
    LIST_EACH (link, &all->all)
        dismiss(all, predecessor_of(link));
    control_set_followers(all->control, &(struct control_followers){0});
    pthread_mutex_destroy(&all->lock);
    free(all);
}

size_t predecessors_count(struct predecessors *all)
{
    return all->count;
}

void predecessors_reap(struct predecessors *all)
{
    if (!all->count)
        return;
    control_hold(all->control);
    LIST_EACH (link, &all->all) {
        if (wire_wait(predecessor_of(link)->channel, POLLIN, 0))
            dismiss(all, predecessor_of(link));
    }
    control_release(all->control);
}

json_t *predecessors_introduce(void)
{
    return JSON_PACK("{s:i, s:i, s:s}", "version", TAKEOVER_VERSION, "pid", (int)getpid(),
                     "release", POSTERN_VERSION);
}

void predecessors_add(struct predecessors *all, int channel, const json_t *introduction)
{
    struct predecessor *one = xcalloc(1, sizeof *one);
    one->channel = channel;
    one->introduction = xcheck(json_deep_copy(introduction));
    pthread_mutex_lock(&all->lock);
    list_append(&all->all, &one->link);
    all->count++;
    pthread_mutex_unlock(&all->lock);
}

void predecessors_update(struct predecessors *all)
{
    announce(all, true);
}

bool predecessors_offer(struct predecessors *all, int channel, struct error *err)
{
    LIST_EACH (link, &all->all) {
        const struct predecessor *one = predecessor_of(link);
        if (!wire_pass(channel, "predecessor", xcheck(json_deep_copy(one->introduction)),
                       one->channel, err))
            return false;
    }
    return true;
}

void predecessors_forget(struct predecessors *all)
{
    LIST_EACH (link, &all->all)
        drop(all, predecessor_of(link));
}
