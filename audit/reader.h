/* Reads the records of a folder and its subfolders, or of one file. It takes no lock and writes
 * nothing, so a daemon may rotate files meanwhile. Its memory depends on the number of files, not
 * on their size.
 *
 * Files whose times overlap are merged by timestamp, and each file's own order is kept. A record
 * that is in several files, as when one is a copy of another, is given once. */
#pragma once

#include "audit/filter.h"

/* Something that could not be read, and was passed over. `line` is 0 for the file as a whole. */
typedef void audit_damage_fn(void *context, const char *path, uint64_t line, const char *cause);
audit_damage_fn audit_ignore_damage;

struct audit_reader_options {
    const char *path;
    const struct audit_filter *filter; /* outlives the reader */
    /* Gives only what is written from now on. The folder need not exist yet. */
    bool follow;
    audit_damage_fn *on_damage;
    void *context;
};

struct audit_reader;

/* ERROR_NOT_FOUND if there is nothing at the path. Reading reports to common/progress.h. */
MUST_CHECK struct audit_reader *audit_reader_open(const struct audit_reader_options *options,
                                                  struct error *err);
void audit_reader_close(struct audit_reader *reader); /* takes NULL */

/* The next record that passes the filter, valid until the next call. NULL at the end, which for a
 * follower means none for now: it never waits, so call again after a pause. */
const struct audit_entry *audit_reader_next(struct audit_reader *reader);

/* How many files it found. */
size_t audit_reader_file_count(const struct audit_reader *reader);
