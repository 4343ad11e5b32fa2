#include "policyctl/checker.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/home.h"
#include "proxyd/control/expiry.h"
#include "proxyd/control/operations.h"

/* A file's time moves in ticks, so a second write within one tick leaves it as it was. */
#define LONGEST_TICK (20 * MILLISECOND)

static void take_stamps(const char *home, struct file_stamp stamps[CHECKER_FILES])
{
    static const char *const names[CHECKER_FILES] = {HOME_CONFIG, HOME_STORE, HOME_STORE "-wal"};
    for (size_t i = 0; i < CHECKER_FILES; i++) {
        AUTO_FREE char *path = home_path(home, names[i]);
        struct stat info;
        /* Empty counts as missing, since a mere reader of the store makes an empty log. */
        if (stat(path, &info) != 0 || info.st_size == 0)
            info = (struct stat){0};
        int64_t modified = info.st_mtim.tv_sec * SECOND + info.st_mtim.tv_nsec / 1000;
        stamps[i] = (struct file_stamp){info.st_ino, info.st_size, modified};
    }
}

static bool is_current(const struct checker *checker, const char *home)
{
    struct file_stamp stamps[CHECKER_FILES];
    take_stamps(home, stamps);
    int64_t expiry = checker->generation ? expiry_next(checker->generation) : 0;
    return checker->generation && checker->settled && (!expiry || clock_wall() < expiry) &&
           memcmp(stamps, checker->stamps, sizeof stamps) == 0;
}

static bool load(struct checker *checker, const char *home, struct error *err)
{
    checker_free(checker);
    AUTO_FREE char *prepared = home_prepare(home, err);
    int lock = prepared ? home_lock(home, HOME_COMMAND, HOME_PATIENCE, err) : -1;
    if (lock < 0)
        return false;
    take_stamps(home, checker->stamps);
    checker->generation = control_preview(&(struct control_options){.home = home}, err);
    checker->settled = true;
    for (size_t i = 0; i < CHECKER_FILES; i++)
        checker->settled &= llabs(clock_wall() - checker->stamps[i].modified) > LONGEST_TICK;
    close(lock);
    return checker->generation != NULL;
}

json_t *checker_answer(struct checker *checker, const char *home, const json_t *request,
                       struct error *err)
{
    if (!is_current(checker, home) && !load(checker, home, err))
        return NULL;
    struct call call = {.request = request,
                        .caller = getuid(),
                        .now = clock_wall(),
                        .current = checker->generation};
    return op_check_batch(&call, err);
}

void checker_free(struct checker *checker)
{
    generation_unref(checker->generation);
    checker->generation = NULL;
}
