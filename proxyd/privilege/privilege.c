#include "proxyd/privilege/privilege.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proxyd/privilege/calls.h"
#include "proxyd/privilege/paths.h"

typedef struct __user_cap_data_struct capability_sets[_LINUX_CAPABILITY_U32S_3];

static bool exchange_capabilities(long call, capability_sets sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(call, &header, sets) == 0;
}

/* Only a holder of CAP_SETPCAP can empty the bounding set. The ambient set follows the others. */
static bool drop_capabilities(struct error *err)
{
    for (unsigned long number = 0; prctl(PR_CAPBSET_DROP, number, 0L, 0L, 0L) == 0;)
        number++;
    capability_sets none = {0};
    return exchange_capabilities(SYS_capset, none) || FAIL_ERRNO(err, "cannot drop capabilities");
}

static bool holds_no_capability(void)
{
    static const capability_sets none = {0};
    capability_sets held = {0};
    return exchange_capabilities(SYS_capget, held) && memcmp(held, none, sizeof none) == 0;
}

static bool bounding_set_is_empty(void)
{
    unsigned long number = 0;
    int held;
    while ((held = prctl(PR_CAPBSET_READ, number, 0L, 0L, 0L)) == 0)
        number++;
    return held < 0 && number > 0;
}

static bool forbid_core(struct error *err)
{
    return (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 &&
            prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0) ||
           FAIL_ERRNO(err, "cannot forbid core dumps");
}

static bool core_is_forbidden(void)
{
    struct rlimit size;
    return getrlimit(RLIMIT_CORE, &size) == 0 && size.rlim_max == 0 &&
           prctl(PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) == 0;
}

static bool forbid_new_privileges(struct error *err)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 ||
           FAIL_ERRNO(err, "cannot set no_new_privs");
}

/* Root is bound by files' modes once it has no capability. */
static bool check_home(const char *home, struct error *err)
{
    return access(home, R_OK | X_OK) == 0 ||
           FAIL(err, ERROR_INVALID,
                "proxyd gives up root's powers, and cannot enter %s without them; run it as the "
                "home's owner, or choose another home",
                home);
}

bool privilege_drop(const char *home, struct error *err)
{
    return forbid_core(err) && forbid_new_privileges(err) && drop_capabilities(err) &&
           check_home(home, err) && paths_restrict(home, err) && calls_restrict(err);
}

json_t *privilege_describe(void)
{
    return json_pack("{s:b, s:b, s:b, s:b, s:b, s:b}", "no_capabilities", holds_no_capability(),
                     "empty_bounding_set", bounding_set_is_empty(), "no_new_privs",
                     prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) == 1, "no_core_dumps",
                     core_is_forbidden(), "seccomp", calls_are_restricted(), "landlock",
                     paths_are_restricted());
}
