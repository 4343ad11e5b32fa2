/* The checks of the daemon and of what its home holds. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "audit/space.h"
#include "common/home.h"
#include "common/store_advice.h"
#include "credstore/cipher.h"
#include "mitm-ca/report.h"
#include "policyctl/answer.h"
#include "policyctl/diagnose.h"
#include "proxyd/control/bundle.h"

#define CA_NOTICE (30 * DAY)
#define CLOCK_SLACK (5 * MINUTE)
#define DISK_LOW (512 * MIB)
#define DISK_FULL (4 * MIB)

static void check_sources(const json_t *status, struct finding *finding)
{
    if (json_is_false(json_object_get(status, "helper_running")))
        finding_add(finding, GRADE_FAILED, "restart proxyd",
                    "its helper process has ended, so no secret's source runs");
    const json_t *failures = json_object_get(status, "source_failures");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *failure = json_array_get(failures, i);
        struct error err;
        error_set(&err, ERROR_UNAVAILABLE, "the secret %s was not available at %.19sZ: %s",
                  answer_text(failure, "secret"), answer_text(failure, "at"),
                  answer_text(failure, "error"));
        finding_add_error(finding, GRADE_FAILED, "set the secret again", &err);
    }
}

void diagnose_daemon(const struct facts *facts, struct finding *finding)
{
    const json_t *status = facts->status;
    if (facts_lack_daemon(facts)) {
        finding_add(finding, GRADE_WARNING, "start proxyd", "not running");
        return;
    }
    if (!status) {
        finding_add_error(finding, GRADE_FAILED, "run as the home's owner", &facts->daemon);
        return;
    }
    const json_t *reload = json_object_get(status, "reload_failure");
    finding_add(finding, GRADE_OK, NULL, "running (pid %lld)", answer_number(status, "pid"));
    if (answer_is(status, "draining"))
        finding_add(finding, GRADE_WARNING, "start proxyd again once it has stopped",
                    "draining, so it takes no new connections");
    if (!answer_equals(status, "version", POSTERN_VERSION))
        finding_add(finding, GRADE_WARNING, "restart proxyd from the same release",
                    "proxyd is %s and policyctl is " POSTERN_VERSION,
                    answer_text(status, "version"));
    check_sources(status, finding);
    if (reload)
        finding_add(finding, GRADE_FAILED, "correct that, and send proxyd SIGHUP",
                    "the reload at %.19sZ failed: %s", answer_text(reload, "at"),
                    answer_text(reload, "error"));
}

static void check_private(const char *path, struct finding *finding)
{
    struct stat info;
    if (stat(path, &info) == 0 && (info.st_mode & 077))
        finding_add(finding, GRADE_FAILED, "take their access away with chmod go=",
                    "%s is open to other users (mode %04o)", path, info.st_mode & 07777);
}

void diagnose_home(const struct facts *facts, struct finding *finding)
{
    static const char *const private_files[] = {HOME_STORE, CA_FILE_NAME, SECRET_KEY_FILE_NAME};
    const char *home = facts->home;
    struct stat info;
    if (stat(home, &info) != 0) {
        bool missing = errno == ENOENT;
        finding_add(finding, missing ? GRADE_WARNING : GRADE_FAILED,
                    missing ? "make it with: policyctl init balanced" : "give another with --home",
                    "%s: %s", home, strerror(errno));
    } else if (!S_ISDIR(info.st_mode)) {
        finding_add(finding, GRADE_FAILED, "give another with --home", "%s is no folder", home);
    } else if (info.st_uid != geteuid() && geteuid() != 0) {
        finding_add(finding, GRADE_FAILED, "run as that user", "%s belongs to user %u", home,
                    info.st_uid);
    } else {
        finding_add(finding, GRADE_OK, NULL, "%s is private", home);
        if (faccessat(AT_FDCWD, home, R_OK | W_OK | X_OK, AT_EACCESS) != 0)
            finding_add(finding, GRADE_FAILED, "give it mode 0700, on a writable disk",
                        "cannot use %s: %s", home, strerror(errno));
        check_private(home, finding);
        for (size_t i = 0; i < COUNT_OF(private_files); i++) {
            AUTO_FREE char *path = home_path(home, private_files[i]);
            check_private(path, finding);
        }
    }
}

void diagnose_settings(const struct facts *facts, struct finding *finding)
{
    struct error err = facts->settings_failure;
    if (facts->settings && bundle_check_extra_roots(facts->settings, &err))
        finding_add(finding, GRADE_OK, NULL, "valid");
    else
        finding_add_error(finding, GRADE_FAILED, "correct it, or use policyctl settings unset",
                          &err);
}

void diagnose_store(const struct facts *facts, struct finding *finding)
{
    AUTO_FREE char *path = home_path(facts->home, HOME_STORE);
    if (facts->store_damaged)
        finding_add_error(finding, GRADE_FAILED, STORE_MEND_ADVICE, &facts->store_failure);
    else if (facts->status)
        finding_add(finding, GRADE_OK, NULL, "revision %lld is in force",
                    answer_number(facts->status, "revision"));
    else if (!facts_lack_daemon(facts))
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "no daemon answers for it");
    else if (access(path, F_OK) != 0)
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "not made yet");
    else
        finding_add(finding, GRADE_OK, NULL, "its rules, sandboxes and secrets load");
}

/* Timestamps have one width and one zone, so they sort as text. */
static bool is_before(const char *timestamp, int64_t wall)
{
    char text[TIMESTAMP_SIZE];
    return strcmp(timestamp, clock_format(wall, text)) < 0;
}

void diagnose_ca(const struct facts *facts, struct finding *finding)
{
    static const char replace[] = "replace it with policyctl ca rotate, or policyctl ca import";
    if (!facts->ca) {
        if (facts->ca_failure.code != ERROR_NOT_FOUND)
            finding_add_error(finding, GRADE_FAILED, "make it readable", &facts->ca_failure);
        else if (facts->status)
            finding_add(finding, GRADE_FAILED, "restore it from a backup",
                        CA_FILE_NAME " is gone, so a restart would make a CA that no guest trusts");
        else
            finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "not made yet");
        return;
    }
    json_auto_t *ca = ca_describe(facts->ca), *concerns = ca_concerns(facts->ca, facts->now);
    const char *subject = answer_text(ca, "subject"), *end = answer_text(ca, "not_after");
    finding_add(finding, GRADE_OK, NULL, "'%s' is valid until %.10s", subject, end);
    if (is_before(end, facts->now))
        finding_add(finding, GRADE_FAILED, "replace it with policyctl ca rotate --overlap 0",
                    "'%s' expired on %.10s", subject, end);
    else if (is_before(end, facts->now + CA_NOTICE) && !json_object_get(ca, "next"))
        finding_add(finding, GRADE_WARNING, replace, "'%s' expires on %.10s", subject, end);
    for (size_t i = 0; i < json_array_size(concerns); i++)
        finding_add(finding, GRADE_WARNING, replace, "%s",
                    json_string_value(json_array_get(concerns, i)));
}

/* With no other machine to ask, the witnesses are what was written here before. */
void diagnose_clock(const struct facts *facts, struct finding *finding)
{
    static const char *const witnesses[] = {HOME_STORE, HOME_AUDIT, CA_FILE_NAME};
    char now[TIMESTAMP_SIZE], then[TIMESTAMP_SIZE];
    clock_format(facts->now, now);
    finding_add(finding, GRADE_OK, NULL, "%.19sZ, and nothing in the home is later", now);
    for (size_t i = 0; i < COUNT_OF(witnesses); i++) {
        AUTO_FREE char *path = home_path(facts->home, witnesses[i]);
        struct stat info;
        if (stat(path, &info) == 0 && info.st_mtime > (facts->now + CLOCK_SLACK) / SECOND)
            finding_add(finding, GRADE_FAILED, "set the clock, or if it is right, touch the file",
                        "it is %.19sZ, but %s was written at %.19sZ", now, path,
                        clock_format(info.st_mtime * SECOND, then));
    }
    json_auto_t *ca = facts->ca ? ca_describe(facts->ca) : NULL;
    if (ca && !is_before(answer_text(ca, "not_before"), facts->now))
        finding_add(finding, GRADE_FAILED,
                    "set the clock, or if it is right, run policyctl ca rotate --overlap 0",
                    "it is %.19sZ, but the CA is valid only from %.19sZ", now,
                    answer_text(ca, "not_before"));
}

void diagnose_audit_disk(const struct facts *facts, struct finding *finding)
{
    static const char make_room[] = "free space there, or move finished audit files elsewhere";
    AUTO_FREE char *audit = home_path(facts->home, HOME_AUDIT);
    const char *folder = access(audit, F_OK) == 0 ? audit : facts->home;
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0) {
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "%s: %s", folder, strerror(errno));
        return;
    }
    unsigned long long room = (unsigned long long)disk.f_bavail * disk.f_frsize;
    struct audit_space space;
    bool low =
        room < DISK_LOW ||
        (facts->settings && audit_space_read(folder, facts->settings->audit_reserve, &space) &&
         space.free < space.low);
    enum grade grade = room < DISK_FULL ? GRADE_FAILED : low ? GRADE_WARNING : GRADE_OK;
    finding_add(finding, grade, grade == GRADE_OK ? NULL : make_room, "%llu MiB free for %s",
                room / MIB, folder);
    if (disk.f_files && !disk.f_favail)
        finding_add(finding, GRADE_FAILED, make_room, "no inode is free for %s", folder);
    if (faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) != 0)
        finding_add(finding, GRADE_FAILED, "make it a folder that this user can write to",
                    "cannot write to %s: %s", folder, strerror(errno));
}

static void check_audit_limits(const json_t *audit, struct finding *finding)
{
    const json_t *throttled = json_object_get(audit, "throttled");
    long long lost = answer_number(audit, "lost_records");
    if (answer_is(audit, "full") && answer_is(audit, "healthy"))
        finding_add(finding, GRADE_FAILED, "make room; it recovers by itself",
                    "the disk has no room for records");
    for (size_t i = 0; i < json_array_size(throttled); i++)
        finding_add(finding, GRADE_WARNING, "make room, or lower audit.reserve",
                    "sandbox %s gets 503, since it wrote much of the last hour's records",
                    json_string_value(json_array_get(throttled, i)));
    if (lost)
        finding_add(finding, GRADE_WARNING, "see the records_lost events for when",
                    "%lld record%s lost since proxyd started", lost, plural(lost));
}

void diagnose_audit_writer(const struct facts *facts, struct finding *finding)
{
    const json_t *audit = json_object_get(facts->status, "audit");
    long long records = answer_number(audit, "records");
    if (!audit)
        finding_add(finding, GRADE_NOT_APPLICABLE, NULL, "no daemon answers");
    else if (answer_is(audit, "healthy"))
        finding_add(finding, GRADE_OK, NULL, "%lld record%s written", records, plural(records));
    else
        finding_add(finding, GRADE_FAILED, "make room or restore access; it recovers by itself",
                    "%s", answer_text(audit, "error"));
    check_audit_limits(audit, finding);
}
