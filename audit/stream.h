/* The records of one file, plain or gzipped, for the reader. */
#pragma once

#include "audit/reader.h"
#include "credstore/gunzip.h"

#define STREAM_LONGEST_RECORD (4 * MIB)

/* Bytes on disk, over all files. Nothing is reported while the total is 0. */
struct stream_progress {
    uint64_t done, total;
};

struct stream {
    const struct audit_reader_options *options;
    struct audit_entry entry;
    bool has_entry;
    bool unfinished; /* it is a .tmp, so its last line may be half written */
    bool ended;      /* there will be no more entries */
    uint64_t size;   /* when it was opened */

    char *path; /* as it was opened */
    int fd;
    off_t offset;          /* of the next read */
    struct gunzip *gunzip; /* NULL unless it is gzipped */
    struct arena arena;    /* the gunzip's */
    struct buf packed;     /* read, and yet to be unpacked */
    struct buf input, scratch;
    size_t taken;  /* bytes of the input */
    uint64_t line; /* lines taken */
    struct stream_progress *progress;
    off_t counted;  /* this file's share of it */
    bool begun;     /* some text has been read */
    bool unpacking; /* the gunzip has more to give without another read */
    bool drained;   /* the last read met the end of the file */
    bool skipping;  /* the rest of a line that was too long */
};

/* `path` lacks any .tmp. NULL if the file is gone, or cannot be read, which is reported. */
struct stream *stream_open(const char *path, const struct audit_reader_options *options,
                           struct stream_progress *progress);
void stream_close(struct stream *stream);

/* Looks for the next entry that passes the filter, and sets `has_entry`. A follower's unfinished
 * file can be left with neither that nor `ended`: ask again later. */
void stream_advance(struct stream *stream);

/* Passes over the whole lines that are there now. */
void stream_skip_present(struct stream *stream);
