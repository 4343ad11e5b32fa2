#include "audit/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/file.h"
#include "audit/listing.h"
#include "common/alloc.h"
#include "common/progress.h"

static void free_file(struct surveyed *file)
{
    free(file->fault);
    free(file->path);
    free(file);
}

static void forget(struct survey *survey, struct surveyed *file)
{
    table_remove(&survey->files, &file->entry);
    free_file(file);
}

static char *content_fault(int fd, const struct seal *seal)
{
    char hash[HASH_TEXT_SIZE];
    uint64_t records = 0;
    EVP_MD_CTX *digest = xcheck(hash_begin());
    bool ok = audit_file_digest(fd, seal->bytes, digest, &records);
    int cause = errno;
    hash_read(digest, hash);
    EVP_MD_CTX_free(digest);
    if (!ok)
        return xformat("it cannot be read: %s", strerror(cause));
    if (records != seal->records)
        return xformat("it has %" PRIu64 " records, but was sealed with %" PRIu64, records,
                       seal->records);
    if (strcmp(hash, seal->content_hash) != 0)
        return xstrdup("its records were changed: their SHA-256 is not the one in its seal");
    return NULL;
}

static char *examine(const struct survey *survey, struct surveyed *file, int fd)
{
    if (!file->unfinished && !slice_ends_with(slice_of(file->name), SLICE(".jsonl")))
        return xstrdup("reports would read it, but only a *.jsonl can be verified; unpack it, "
                       "give it back its name, or move it away");
    enum seal_state state = seal_read(fd, survey->keys, survey->key_count, &file->seal);
    if (state == SEAL_ABSENT)
        return file->unfinished ? NULL
                                : xstrdup("it does not end in a seal: it was cut, added to or "
                                          "changed, or is no audit file");
    if (state == SEAL_UNVERIFIED)
        return xformat("its seal names the key %s, which is not one of those to verify with",
                       file->seal.key_id);
    if (state == SEAL_FORGED)
        return xstrdup("its seal was changed: the signature does not verify");
    file->is_signed = true;
    struct slice name = slice_of(file->name);
    name.len -= file->unfinished ? strlen(AUDIT_UNFINISHED) : 0;
    file->misnamed = !slice_equal(name, slice_of(file->seal.self.file));
    if (file->misnamed)
        return xformat("it was renamed or swapped: its seal is that of %s", file->seal.self.file);
    return content_fault(fd, &file->seal);
}

static bool is_audit_file(const FTSENT *found)
{
    return (found->fts_info == FTS_F || found->fts_info == FTS_SLNONE) &&
           listing_is_audit_name(found->fts_name);
}

static bool count(struct survey *survey, const FTSENT *found, struct error *err)
{
    (void)found, (void)err;
    survey->expected++;
    return true;
}

static bool visit(struct survey *survey, const FTSENT *found, struct error *err)
{
    struct slice name = {found->fts_name, found->fts_namelen};
    bool unfinished = slice_ends_with(name, SLICE(".jsonl" AUDIT_UNFINISHED));
    if (survey->files.count < survey->expected)
        progress_report("verifying audit files", survey->files.count, survey->expected);
    struct table_entry *known = table_find(&survey->files, slice_of(found->fts_path));
    if (known) {
        CONTAINER_OF(known, struct surveyed, entry)->last_seen = survey->round;
        return true;
    }
    int fd = open(found->fts_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT || FAIL_ERRNO(err, "cannot open %s", found->fts_path);
    struct surveyed *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(found->fts_path);
    file->name = file->path + strlen(file->path) - name.len;
    file->unfinished = unfinished;
    file->last_seen = survey->round;
    file->fault = examine(survey, file, fd);
    close(fd);
    if (table_add(&survey->files, &file->entry, slice_of(file->path)))
        return true;
    free_file(file);
    return FAIL(err, ERROR_INTERNAL, "no memory for the list of audit files");
}

static bool walk(struct survey *survey,
                 bool (*each)(struct survey *, const FTSENT *, struct error *), struct error *err)
{
    AUTO_FREE char *root = xstrdup(survey->folder);
    /* Links are followed, as the reader follows them. */
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return FAIL_ERRNO(err, "cannot read %s", root);
    bool ok = true;
    for (const FTSENT *found; ok && (found = fts_read(tree));) {
        int kind = found->fts_info;
        bool vanished = found->fts_errno == ENOENT && found->fts_level > 0;
        if (is_audit_file(found))
            ok = each(survey, found, err);
        else if ((kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS) && !vanished)
            ok = FAIL_INVALID(err, "cannot read %s: %s", found->fts_path,
                              strerror(found->fts_errno));
    }
    fts_close(tree);
    return ok;
}

bool audit_survey_update(struct survey *survey, struct error *err)
{
    TABLE_EACH (entry, &survey->files) {
        struct surveyed *file = CONTAINER_OF(entry, struct surveyed, entry);
        if (file->unfinished)
            forget(survey, file);
    }
    survey->round++;
    if ((survey->round == 1 && !walk(survey, count, err)) || !walk(survey, visit, err))
        return false;
    TABLE_EACH (entry, &survey->files) {
        struct surveyed *file = CONTAINER_OF(entry, struct surveyed, entry);
        if (file->last_seen != survey->round)
            forget(survey, file);
    }
    return true;
}

void audit_survey_free(struct survey *survey)
{
    TABLE_EACH (entry, &survey->files)
        forget(survey, CONTAINER_OF(entry, struct surveyed, entry));
    table_free(&survey->files);
}
