#include "common/owner.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"

static bool is_anothers(const char *home, struct stat *info)
{
    return geteuid() == 0 && stat(home, info) == 0 && info->st_uid != 0;
}

bool owner_is_another(const char *home)
{
    struct stat info;
    return is_anothers(home, &info);
}

static bool remember(struct own_identity *own)
{
    int count = getgroups(0, NULL);
    if (count < 0)
        return false;
    own->group = getegid();
    own->groups = xcalloc((size_t)count + 1, sizeof *own->groups);
    own->group_count = getgroups(count, own->groups);
    return own->group_count >= 0;
}

/* Each change of user resets the flag to the system's choice, which may allow a core file. */
static bool stay_undumpable(void)
{
    return prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0;
}

bool owner_become(const char *home, struct own_identity *own, struct error *err)
{
    struct stat info;
    if (!is_anothers(home, &info))
        return true;
    const struct passwd *account = getpwuid(info.st_uid);
    gid_t group = account ? account->pw_gid : info.st_gid;
    own->set_aside =
        remember(own) && (account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) == 0;
    return (own->set_aside && setegid(group) == 0 && seteuid(info.st_uid) == 0 &&
            stay_undumpable()) ||
           FAIL_ERRNO(err, "the home %s belongs to user %u, and root cannot act as that user", home,
                      info.st_uid);
}

void owner_leave(struct own_identity *own)
{
    bool returned = !own->set_aside ||
                    (seteuid(0) == 0 && setegid(own->group) == 0 &&
                     setgroups((size_t)own->group_count, own->groups) == 0 && stay_undumpable());
    INVARIANT(returned);
    free(own->groups);
    *own = (struct own_identity){0};
}
