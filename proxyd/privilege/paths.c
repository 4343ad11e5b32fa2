#include "proxyd/privilege/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/home.h"
#include "common/log.h"

/* What is newer than the oldest headers that we build with. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_IOCTL_DEVICE (1ULL << 15)
#define ACCESS_CONNECT_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_UNIX (1ULL << 0)
#define SCOPE_SIGNAL (1ULL << 1)
#define VERSION_WITH_SCOPES 6

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITE                                                                                      \
    (READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |                        \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |  \
     LANDLOCK_ACCESS_FS_MAKE_SOCK | ACCESS_TRUNCATE | ACCESS_CONNECT_UNIX)
#define FOR_FILES                                                                                  \
    (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE |              \
     ACCESS_CONNECT_UNIX)

static const struct {
    long version;
    uint64_t access;
} additions[] = {
    {1, ACCESS_REFER - 1},    {2, ACCESS_REFER},        {3, ACCESS_TRUNCATE},
    {5, ACCESS_IOCTL_DEVICE}, {9, ACCESS_CONNECT_UNIX},
};

/* A rule follows a file and not its name. Libraries read resolv.conf, hosts and the roots by
 * themselves, and those are replaced by renaming, so it is their folders that are granted. */
static const struct {
    const char *path;
    uint64_t access;
} system_paths[] = {
    {"/etc", READ},
    {"/usr", READ}, /* libcurl, name services and OpenSSL's providers are loaded late */
    {"/lib", READ},
    {"/lib64", READ},
    {"/nix/store", READ},
    {"/var/lib/ca-certificates", READ},
    {"/dev/null", READ},
    {"/dev/urandom", READ},
    {"/proc/self/exe", READ}, /* for the names in a sanitizer's report */
    {"/run/NetworkManager", READ},
    {"/run/resolvconf", READ},
    {"/run/systemd/resolve", READ | ACCESS_CONNECT_UNIX},
    {"/run/systemd/userdb", READ | ACCESS_CONNECT_UNIX},
    {"/run/nscd", ACCESS_CONNECT_UNIX},
    {"/var/lib/sss/pipes", ACCESS_CONNECT_UNIX},
};

static bool ruleset_applied; /* set while there is one thread */

struct ruleset {
    int fd;
    uint64_t governed;
    int failure; /* the first errno */
};

static void grant_descriptor(struct ruleset *ruleset, int fd, uint64_t access)
{
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return;
    const struct landlock_path_beneath_attr rule = {
        .allowed_access = access & ruleset->governed & (S_ISDIR(info.st_mode) ? access : FOR_FILES),
        .parent_fd = fd,
    };
    if (rule.allowed_access && !ruleset->failure &&
        syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
        ruleset->failure = errno;
}

/* One that is NULL or missing is passed over. */
static void grant(struct ruleset *ruleset, const char *path, uint64_t access)
{
    int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    grant_descriptor(ruleset, fd, access);
    if (fd >= 0)
        close(fd);
}

/* The folder in which the file really lies, if links lead elsewhere. */
static void grant_folder_of(struct ruleset *ruleset, const char *path, uint64_t access)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (real)
        grant(ruleset, dirname(real), access);
}

static void grant_search_path(struct ruleset *ruleset, const char *folders)
{
    AUTO_FREE char *copy = folders ? xstrdup(folders) : NULL;
    for (char *rest = copy; rest;)
        grant(ruleset, strsep(&rest, ":"), READ);
}

static void grant_system(struct ruleset *ruleset)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        grant(ruleset, system_paths[i].path, system_paths[i].access);
    grant_folder_of(ruleset, "/etc/resolv.conf", READ);
    grant(ruleset, X509_get_default_cert_dir(), READ);
    grant_search_path(ruleset, secure_getenv(X509_get_default_cert_dir_env()));
    grant_search_path(ruleset, secure_getenv("LD_LIBRARY_PATH"));
    grant(ruleset, getenv("CREDENTIALS_DIRECTORY"), READ);
    /* Never closed: /proc forgets a folder that nobody holds, and the rule would go with it. */
    grant_descriptor(ruleset, open("/proc/self", O_PATH | O_CLOEXEC), READ);
}

static void grant_home(struct ruleset *ruleset, const char *home)
{
    AUTO_FREE char *audit = home_path(home, HOME_AUDIT);
    AUTO_FREE char *store = home_path(home, HOME_STORE);
    grant(ruleset, home, WRITE);
    grant(ruleset, audit, WRITE);
    grant_folder_of(ruleset, store, WRITE); /* SQLite's journal goes beside it */
}

static struct ruleset_attributes attributes_for(long version)
{
    struct ruleset_attributes attributes = {0};
    for (size_t i = 0; i < COUNT_OF(additions) && additions[i].version <= version; i++)
        attributes.files |= additions[i].access;
    if (version >= VERSION_WITH_SCOPES)
        attributes.scopes = SCOPE_SIGNAL | SCOPE_ABSTRACT_UNIX;
    return attributes;
}

bool paths_restrict(const char *home, struct error *err)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0L, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) {
        log_warning("Landlock is not available, so proxyd's use of files is not confined");
        return true;
    }
    const struct ruleset_attributes attributes = attributes_for(version);
    struct ruleset ruleset = {
        .fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
        .governed = attributes.files,
    };
    if (ruleset.fd < 0)
        return FAIL_ERRNO(err, "cannot make a Landlock ruleset");
    grant_system(&ruleset);
    grant_home(&ruleset, home);
    if (!ruleset.failure && syscall(SYS_landlock_restrict_self, ruleset.fd, 0) != 0)
        ruleset.failure = errno;
    close(ruleset.fd);
    ruleset_applied = !ruleset.failure;
    errno = ruleset.failure;
    return !ruleset.failure || FAIL_ERRNO(err, "cannot confine proxyd with Landlock");
}

/* No call tells. But Landlock leaves access() alone, and so refuses what the modes would allow.
 * So does AppArmor, which must not pass for it. */
bool paths_are_restricted(void)
{
    int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return ruleset_applied && errno == EACCES && access("/", R_OK) == 0;
    close(fd);
    return false;
}
