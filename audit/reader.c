#include "audit/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "audit/listing.h"
#include "audit/stream.h"
#include "common/alloc.h"
#include "common/progress.h"

/* Files that are merged at once. Any more that overlap them wait their turn. */
#define MERGE_LIMIT 512

struct audit_reader {
    struct audit_reader_options options;
    struct listing listing;
    size_t opened; /* of the listing's files; the rest are in the order of their starts */
    struct stream *streams[MERGE_LIMIT];
    size_t stream_count;
    struct stream *given; /* whose entry the caller has */
    struct stream_progress progress;
};

void audit_ignore_damage(void *context, const char *path, uint64_t line, const char *cause)
{
    (void)context;
    (void)path;
    (void)line;
    (void)cause;
}

/* By its first record, since a gathered file may have any name. Returns its size. */
static uint64_t find_start(struct listed_file *file)
{
    const struct audit_filter all = {0};
    const struct audit_reader_options quiet = {.filter = &all, .on_damage = audit_ignore_damage};
    struct stream_progress unreported = {0};
    struct stream *stream = stream_open(file->path, &quiet, &unreported);
    if (!stream)
        return 0;
    uint64_t size = stream->size;
    stream_advance(stream);
    file->start = stream->has_entry ? stream->entry.time : 0;
    stream_close(stream);
    return size;
}

static int compare_starts(const void *left, const void *right)
{
    const struct listed_file *a = *(struct listed_file *const *)left;
    const struct listed_file *b = *(struct listed_file *const *)right;
    return a->start == b->start ? strcmp(a->path, b->path) : a->start < b->start ? -1 : 1;
}

/* Orders the files that are not yet opened, and returns their size. */
static uint64_t order_files(struct audit_reader *reader)
{
    size_t count = reader->listing.count - reader->opened;
    if (count == 0)
        return 0;
    struct listed_file **files = reader->listing.files + reader->opened;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        progress_report("listing audit files", i, count);
        size += find_start(files[i]);
    }
    qsort(files, count, sizeof(struct listed_file *), compare_starts);
    return size;
}

static struct stream *open_next(struct audit_reader *reader)
{
    const struct listed_file *file = reader->listing.files[reader->opened++];
    return stream_open(file->path, &reader->options, &reader->progress);
}

static void keep_or_close(struct audit_reader *reader, struct stream *stream)
{
    if ((stream->has_entry || !stream->ended) && reader->stream_count < MERGE_LIMIT)
        reader->streams[reader->stream_count++] = stream;
    else
        stream_close(stream);
}

static void skip_the_past(struct audit_reader *reader)
{
    while (reader->opened < reader->listing.count) {
        struct stream *stream = open_next(reader);
        if (stream && stream->unfinished) {
            stream_skip_present(stream);
            keep_or_close(reader, stream);
        } else if (stream) {
            stream_close(stream);
        }
    }
}

/* It is opened only once, as it may be a pipe. */
static void start_on_file(struct audit_reader *reader, const struct stat *info)
{
    listing_add(&reader->listing, slice_of(reader->options.path));
    reader->progress.total = S_ISREG(info->st_mode) ? (uint64_t)info->st_size : 0;
}

struct audit_reader *audit_reader_open(const struct audit_reader_options *options,
                                       struct error *err)
{
    struct stat info;
    if (!options->follow && stat(options->path, &info) != 0) {
        error_set(err, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID, "cannot read %s: %s",
                  options->path, strerror(errno));
        return NULL;
    }
    struct audit_reader *reader = xcalloc(1, sizeof *reader);
    reader->options = *options;
    if (options->follow) {
        listing_scan(&reader->listing, options);
        skip_the_past(reader);
    } else if (S_ISDIR(info.st_mode)) {
        listing_scan(&reader->listing, options);
        reader->opened = listing_set_aside(&reader->listing, options->filter);
        reader->progress.total = order_files(reader);
    } else {
        start_on_file(reader, &info);
    }
    return reader;
}

void audit_reader_close(struct audit_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->stream_count; i++)
        stream_close(reader->streams[i]);
    listing_free(&reader->listing);
    free(reader);
}

size_t audit_reader_file_count(const struct audit_reader *reader)
{
    return reader->listing.count;
}

/* The stream with the oldest entry, once every file that may hold one as old is open. */
static struct stream *find_oldest(struct audit_reader *reader)
{
    struct stream *oldest = NULL;
    size_t count = reader->stream_count;
    reader->stream_count = 0;
    for (size_t i = 0; i < count; i++)
        keep_or_close(reader, reader->streams[i]);
    for (size_t seen = 0;;) {
        for (; seen < reader->stream_count; seen++) {
            struct stream *stream = reader->streams[seen];
            if (stream->has_entry && (!oldest || stream->entry.time < oldest->entry.time))
                oldest = stream;
        }
        if (reader->opened == reader->listing.count || reader->stream_count == MERGE_LIMIT ||
            (oldest && oldest->entry.time < reader->listing.files[reader->opened]->start))
            return oldest;
        struct stream *stream = open_next(reader);
        if (stream) {
            stream_advance(stream);
            keep_or_close(reader, stream);
        }
    }
}

static bool is_same_record(const struct audit_entry *a, const struct audit_entry *b)
{
    return a->time == b->time && (a->event_id.len ? slice_equal(a->event_id, b->event_id)
                                                  : slice_equal(a->line, b->line));
}

/* Copies of a file start together, so moving them on together gives each record once. */
static void pass_given(struct audit_reader *reader)
{
    struct stream *given = reader->given;
    for (size_t i = 0; i < reader->stream_count; i++) {
        struct stream *other = reader->streams[i];
        if (other != given && other->has_entry && is_same_record(&other->entry, &given->entry))
            stream_advance(other);
    }
    stream_advance(given);
}

/* The scan comes first, so that all of an old file is seen before any of its successor. */
static void look_again(struct audit_reader *reader)
{
    if (listing_is_stale(&reader->listing)) {
        listing_scan(&reader->listing, &reader->options);
        order_files(reader);
    }
    for (size_t i = 0; i < reader->stream_count; i++)
        stream_advance(reader->streams[i]);
}

const struct audit_entry *audit_reader_next(struct audit_reader *reader)
{
    if (reader->given)
        pass_given(reader);
    reader->given = find_oldest(reader);
    if (!reader->given && reader->options.follow) {
        look_again(reader);
        reader->given = find_oldest(reader);
    }
    return reader->given ? &reader->given->entry : NULL;
}
