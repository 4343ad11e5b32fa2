#include "audit/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

#define SESSION_OFFSET (sizeof "audit-20261008T120000Z-" - 1)
#define SCAN_SIZE (64 * KIB)

static struct audit_file *open_file(const char *folder, const char *name, int flags,
                                    struct error *err)
{
    struct audit_file *file = calloc(1, sizeof *file);
    if (file) {
        file->digest = hash_begin();
        struct slice finished = {name, strlen(name) - strlen(AUDIT_UNFINISHED)};
        int length = snprintf(file->path, sizeof file->path, "%s/%s", folder, name);
        errno = file->digest ? ENAMETOOLONG : ENOMEM;
        file->fd = file->digest && (size_t)length < sizeof file->path &&
                           slice_to_string(finished, file->seal.self.file, AUDIT_NAME_SIZE)
                       ? open(file->path, flags | O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600)
                       : -1;
    }
    if (!file || file->fd < 0) {
        error_set_errno(err, "cannot open the audit file %s/%s", folder, name);
        EVP_MD_CTX_free(file ? file->digest : NULL);
        free(file);
        return NULL;
    }
    memcpy(file->session_id, name + SESSION_OFFSET, UUID_SIZE - 1);
    file->sequence = strtoull(name + SESSION_OFFSET + UUID_SIZE, NULL, 10);
    file->opened = clock_monotonic();
    return file;
}

struct audit_file *audit_file_create(const char *folder, const char *session_id, uint64_t sequence,
                                     struct error *err)
{
    char stamp[sizeof "20261008T120000Z"] = "";
    char name[NAME_MAX];
    struct tm parts;
    time_t now = clock_wall() / SECOND;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    (void)snprintf(name, sizeof name, "audit-%s-%s-%06" PRIu64 ".jsonl" AUDIT_UNFINISHED, stamp,
                   session_id, sequence);
    (void)mkdir(folder, 0700); /* in case it was removed meanwhile */
    return open_file(folder, name, O_CREAT | O_EXCL, err);
}

static bool drop_torn_line(struct audit_file *file, struct error *err)
{
    if (file->torn && ftruncate(file->fd, (off_t)file->bytes) != 0)
        return FAIL_ERRNO(err, "cannot cut a torn line from the audit file %s", file->path);
    file->torn = false;
    return true;
}

bool audit_file_append(struct audit_file *file, struct slice lines, size_t count, struct error *err)
{
    if (!drop_torn_line(file, err))
        return false;
    if (!file_write_all(file->fd, lines)) {
        error_set_errno(err, "cannot write the audit file %s", file->path);
        file->torn = ftruncate(file->fd, (off_t)file->bytes) != 0;
        return false;
    }
    hash_add(file->digest, lines);
    file->records += count;
    file->bytes += lines.len;
    return true;
}

static bool sync_data(const struct audit_file *file, struct error *err)
{
    return fdatasync(file->fd) == 0 || FAIL_ERRNO(err, "cannot sync the audit file %s", file->path);
}

bool audit_file_sync(struct audit_file *file, struct error *err)
{
    if (!sync_data(file, err))
        return false;
    if (!file->name_synced)
        file->name_synced = audit_file_is_deleted(file) || file_sync_parent(file->path, err);
    return file->name_synced;
}

bool audit_file_is_deleted(const struct audit_file *file)
{
    struct stat info;
    return fstat(file->fd, &info) == 0 && info.st_nlink == 0;
}

void audit_file_close(struct audit_file *file)
{
    close(file->fd);
    EVP_MD_CTX_free(file->digest);
    free(file);
}

bool audit_file_publish(struct audit_file *file, struct error *err)
{
    AUTO_FREE char *finished =
        xslicedup((struct slice){file->path, strlen(file->path) - strlen(AUDIT_UNFINISHED)});
    if (!file->renamed && rename(file->path, finished) != 0) {
        file->lost = errno == ENOENT;
        return file->lost || FAIL_ERRNO(err, "cannot rename the audit file %s", file->path);
    }
    file->renamed = true;
    return file_sync_parent(finished, err);
}

bool audit_file_claim(struct audit_file *file, struct error *err)
{
    struct stat info;
    /* Whoever had it last may have renamed or removed it since it was opened here. */
    bool taken = flock(file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    return (!taken && stat(file->path, &info) == 0) ||
           FAIL(err, ERROR_CONFLICT, "another daemon has the audit file %s", file->path);
}

bool audit_file_is_unfinished(const char *name)
{
    return fnmatch("audit-*Z-*.jsonl" AUDIT_UNFINISHED, name, 0) == 0 &&
           strlen(name) < AUDIT_NAME_SIZE &&
           strlen(name) >= SESSION_OFFSET + UUID_SIZE + strlen("000000.jsonl" AUDIT_UNFINISHED);
}

bool audit_file_digest(int fd, uint64_t bytes, EVP_MD_CTX *digest, uint64_t *lines)
{
    AUTO_FREE char *block = xcalloc(1, SCAN_SIZE);
    for (uint64_t offset = 0; offset < bytes;) {
        size_t wanted = min_size(SCAN_SIZE, bytes - offset);
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, wanted, (off_t)offset));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        hash_add(digest, (struct slice){block, (size_t)got});
        const char *end = block + got;
        for (const char *at = block; (at = memchr(at, '\n', (size_t)(end - at))); at++)
            ++*lines;
        offset += (uint64_t)got;
    }
    return true;
}

/* Sets `bytes` and `torn`, or is false with errno set. */
static bool find_last_newline(struct audit_file *file)
{
    char block[4 * KIB];
    off_t size = lseek(file->fd, 0, SEEK_END);
    for (off_t start = size; start > 0 && !file->bytes;) {
        size_t length = min_size(sizeof block, (size_t)start);
        start -= (off_t)length;
        if (pread(file->fd, block, length, start) != (ssize_t)length)
            return false;
        const char *newline = memrchr(block, '\n', length);
        file->bytes = newline ? (uint64_t)(start + (newline + 1 - block)) : 0;
    }
    file->torn = (uint64_t)size > file->bytes;
    return size >= 0;
}

static bool read_back(struct audit_file *file, const struct audit_key *key, struct error *err)
{
    struct seal seal;
    if (!find_last_newline(file) ||
        !audit_file_digest(file->fd, file->bytes, file->digest, &file->records))
        return FAIL_ERRNO(err, "cannot read the audit file %s", file->path);
    if (file->torn)
        log_warning("dropping the torn last line of the audit file %s", file->path);
    if (!drop_torn_line(file, err))
        return false;
    file->seal.recovered = true;
    file->sealed = seal_read(file->fd, key, 1, &seal) == SEAL_SIGNED;
    if (file->sealed)
        file->seal = seal;
    return true;
}

struct audit_file *audit_file_reopen(const char *folder, const char *name,
                                     const struct audit_key *key, struct error *err)
{
    struct audit_file *file = open_file(folder, name, 0, err);
    if (!file) {
        err->code = errno == ENOENT ? ERROR_CONFLICT : err->code;
        return NULL;
    }
    if (audit_file_claim(file, err) && read_back(file, key, err))
        return file;
    audit_file_close(file);
    return NULL;
}
