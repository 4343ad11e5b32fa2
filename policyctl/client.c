#include "policyctl/client.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "audit/space.h"
#include "common/alloc.h"
#include "common/home.h"
#include "common/owner.h"
#include "policyctl/remote.h"
#include "policyctl/run/layout.h"
#include "proxyd/control/control.h"
#include "proxyd/control/op_audit.h"

#define SILENT_WAIT (2 * SECOND)
#define RETRY_PAUSE (20 * MILLISECOND)

struct attempt {
    const char *home;
    const char *operation;
    const json_t *request;
    struct checker *checker; /* or NULL */
    json_t *answer;
    bool ran_here;
};

static bool prunes_full_disk(const struct attempt *attempt)
{
    struct audit_space space;
    return strcmp(attempt->operation, "audit.prune") == 0 &&
           audit_space_read(attempt->home, 0, &space) && space.free < MIB;
}

/* Each of these is true if the operation has not run and may yet: the home is changing hands. */

static bool try_here(struct attempt *attempt, struct error *err)
{
    if (attempt->checker) {
        attempt->answer = checker_answer(attempt->checker, attempt->home, attempt->request, err);
        return !attempt->answer && err->code == ERROR_HOME_TAKEN;
    }
    struct control *control = control_open(&(struct control_options){.home = attempt->home}, err);
    if (!control && err->code != ERROR_HOME_TAKEN && prunes_full_disk(attempt))
        attempt->answer = op_audit_prune_without_store(attempt->home, attempt->request, err);
    if (!control)
        return !attempt->answer && err->code == ERROR_HOME_TAKEN;
    attempt->answer = control_call(control, attempt->operation, attempt->request, getuid(), err);
    attempt->ran_here = true;
    control_close(control);
    return false;
}

static bool try_here_as_its_user(struct attempt *attempt, struct error *err)
{
    AUTO_IDENTITY struct own_identity own = {0};
    return owner_become(attempt->home, &own, err) && try_here(attempt, err);
}

static bool try_owner(struct attempt *attempt, struct error *err)
{
    int fd = home_connect(attempt->home, SILENT_WAIT, err);
    if (fd < 0)
        return err->code == ERROR_NOT_FOUND ? try_here_as_its_user(attempt, err)
                                            : err->code == ERROR_UNAVAILABLE;
    enum remote_outcome outcome =
        remote_call(fd, attempt->operation, attempt->request, &attempt->answer, err);
    close(fd);
    if (outcome == REMOTE_FAILED && err->code == ERROR_HOME_TAKEN)
        return true; /* a takeover came first */
    /* Questions change nothing, so a batch outlives a daemon that stops halfway through one. */
    return outcome == REMOTE_UNREAD || (outcome == REMOTE_LOST && attempt->checker);
}

/* `run` covers the home with a read-only tmpfs, and leaves files of its own under /run. */
static bool is_hidden_by_run(const char *home)
{
    struct statfs info;
    return statfs(home, &info) == 0 && info.f_type == TMPFS_MAGIC && info.f_flags & ST_RDONLY &&
           access(INSIDE_FOLDER, F_OK) == 0;
}

static json_t *persist(struct invocation *call, struct attempt attempt, struct error *err)
{
    AUTO_FREE char *home = home_locate(invocation_text(call, "home"), err);
    if (!home)
        return NULL;
    attempt.home = home;
    int64_t start = clock_monotonic();
    for (bool told = false; try_owner(&attempt, err);) {
        int64_t waited = clock_monotonic() - start;
        if (waited >= HOME_PATIENCE)
            break;
        if (waited >= SILENT_WAIT && !told) {
            told = true;
            console_note(call->console, "Waiting for proxyd to finish starting or stopping...");
            console_flush_notes(call->console);
        }
        usleep(RETRY_PAUSE);
    }
    if (!attempt.answer && is_hidden_by_run(home))
        error_set(err, ERROR_INVALID,
                  "the home %s is hidden inside 'policyctl run'; run this command outside it",
                  home);
    free(call->idle_home);
    call->idle_home = attempt.ran_here ? xstrdup(home) : NULL;
    return attempt.answer;
}

json_t *client_call(struct invocation *call, const char *operation, const json_t *request,
                    struct error *err)
{
    return persist(call, (struct attempt){.operation = operation, .request = request}, err);
}

json_t *client_check_batch(struct invocation *call, struct checker *checker, const json_t *request,
                           struct error *err)
{
    struct attempt attempt = {.operation = "check.batch", .request = request, .checker = checker};
    return persist(call, attempt, err);
}
