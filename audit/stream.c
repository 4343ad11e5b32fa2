#include "audit/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/file.h"
#include "common/alloc.h"
#include "common/progress.h"
#include "common/text.h"

#define READ_SIZE (32 * KIB)
#define GZIP_DAMAGE "its gzip data is damaged, cut short or followed by other bytes"

static void report(const struct stream *stream, uint64_t line, const char *cause)
{
    stream->options->on_damage(stream->options->context, stream->path, line, cause);
}

/* The third try is for a file that was renamed between the first two. */
static bool open_either(struct stream *stream, const char *path)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        stream->unfinished = attempt == 1;
        free(stream->path);
        stream->path = xformat("%s%s", path, stream->unfinished ? AUDIT_UNFINISHED : "");
        stream->fd = open(stream->path, O_RDONLY | O_CLOEXEC);
        if (stream->fd >= 0 || errno != ENOENT)
            break;
    }
    return stream->fd >= 0;
}

struct stream *stream_open(const char *path, const struct audit_reader_options *options,
                           struct stream_progress *progress)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    struct stat info;
    stream->options = options;
    stream->progress = progress;
    if (!open_either(stream, path)) {
        int failure = errno;
        if (failure != ENOENT || lstat(path, &info) == 0) /* else it was pruned */
            report(stream, 0, strerror(failure));
        stream_close(stream);
        return NULL;
    }
    stream->size = fstat(stream->fd, &info) == 0 ? (uint64_t)info.st_size : 0;
    return stream;
}

void stream_close(struct stream *stream)
{
    if (stream->fd >= 0)
        close(stream->fd);
    arena_release(&stream->arena);
    buf_free(&stream->packed);
    buf_free(&stream->input);
    buf_free(&stream->scratch);
    free(stream->path);
    free(stream);
}

/* Why a file that starts so has no lines to read, or NULL. */
static const char *foreign_format(struct slice start)
{
    static const struct slice packed[] = {
        SLICE_INIT("\x28\xb5\x2f\xfd"), SLICE_INIT("\xfd\x37zXZ"),      SLICE_INIT("BZh"),
        SLICE_INIT("PK\x03\x04"),       SLICE_INIT("\x04\x22\x4d\x18"),
    };
    for (size_t i = 0; i < COUNT_OF(packed); i++) {
        if (slice_starts_with(start, packed[i]))
            return "it is compressed, and not by gzip; unpack it first";
    }
    return text_is_utf16(start) ? "it is in UTF-16; convert it with iconv -f UTF-16 -t UTF-8"
                                : NULL;
}

static void count_progress(struct stream *stream)
{
    struct stream_progress *progress = stream->progress;
    if (!progress->total || stream->offset <= stream->counted)
        return;
    progress->done += (uint64_t)(stream->offset - stream->counted);
    stream->counted = stream->offset;
    progress_report("reading audit files", min_size(progress->done, progress->total),
                    progress->total);
}

/* This and the next two return what went wrong, or NULL. A pipe is read until the piece is full, so
 * that the first is long enough to tell the format by. */
static const char *read_piece(struct stream *stream, struct buf *out)
{
    char *room = xcheck(buf_reserve(out, READ_SIZE));
    size_t length = 0;
    for (ssize_t got = 1; got && length < READ_SIZE;) {
        got = read(stream->fd, room + length, READ_SIZE - length);
        if (got < 0 && errno != EINTR)
            return strerror(errno);
        length += got > 0 ? (size_t)got : 0;
    }
    buf_commit(out, length);
    stream->offset += (off_t)length;
    stream->drained = length == 0;
    count_progress(stream);
    return NULL;
}

/* Not by gzread, which hides whatever follows the last member. */
static const char *read_packed(struct stream *stream)
{
    const char *fault = stream->unpacking ? NULL : read_piece(stream, &stream->packed);
    if (fault)
        return fault;
    if (stream->drained)
        return gunzip_is_whole(stream->gunzip) ? NULL : GZIP_DAMAGE;
    struct slice rest = buf_slice(&stream->packed), text;
    enum gunzip_status status = gunzip_step(stream->gunzip, &rest, &text);
    if (status == GUNZIP_CORRUPT || status == GUNZIP_NO_MEMORY)
        return status == GUNZIP_CORRUPT ? GZIP_DAMAGE : strerror(ENOMEM);
    stream->unpacking = status == GUNZIP_MORE;
    buf_consume(&stream->packed, buf_len(&stream->packed) - rest.len);
    buf_append(&stream->input, text);
    return stream->input.failed ? strerror(ENOMEM) : NULL;
}

static const char *read_plain(struct stream *stream)
{
    const char *fault = read_piece(stream, &stream->input);
    if (fault || stream->begun || !slice_starts_with(buf_slice(&stream->input), SLICE("\x1f\x8b")))
        return fault;
    stream->gunzip = xcheck(gunzip_new(&stream->arena));
    stream->unpacking = true;
    stream->packed = stream->input;
    stream->input = (struct buf){0};
    return NULL;
}

static void read_more(struct stream *stream)
{
    const char *fault = stream->gunzip ? read_packed(stream) : read_plain(stream);
    if (!fault && !stream->begun && buf_len(&stream->input)) {
        stream->begun = true;
        fault = foreign_format(buf_slice(&stream->input));
    }
    if (fault) {
        report(stream, 0, fault);
        stream->ended = true;
    }
}

/* A record's bytes with their line break, and the lines that they span; 0 bytes if it goes on. */
struct extent {
    size_t length, lines;
};

/* A record is a line, or what `jq .` makes of one: a "{", indented lines, and a "}". */
static struct extent measure(struct slice input)
{
    struct slice line, rest;
    if (!slice_cut(input, '\n', &line, &rest))
        return (struct extent){0};
    struct extent extent = {line.len + 1, 1};
    if (line.len > strlen("BOM{\r") || !slice_ends_with(slice_trim(line), SLICE("{")))
        return extent;
    for (bool closed = false; !closed; extent.length += line.len + 1, extent.lines++) {
        if (rest.len && !slice_has(SLICE(" \t}"), rest.ptr[0]))
            break;
        if (!slice_cut(rest, '\n', &line, &rest))
            return (struct extent){0};
        closed = line.ptr[0] == '}';
    }
    return extent;
}

static void take_record(struct stream *stream, struct slice text, bool may_be_torn)
{
    struct error fault;
    if (slice_starts_with(text, TEXT_BYTE_ORDER_MARK))
        text = slice_skip(text, TEXT_BYTE_ORDER_MARK.len);
    text = slice_trim(text);
    if (!text.len)
        return;
    if (audit_entry_parse(text, &stream->scratch, &stream->entry, &fault))
        stream->has_entry = audit_filter_passes(stream->options->filter, &stream->entry);
    else if (!may_be_torn)
        report(stream, stream->line + 1, fault.message);
}

/* False if more must be read first. */
static bool take_next(struct stream *stream, bool wanted)
{
    buf_consume(&stream->input, stream->taken);
    struct slice input = buf_slice(&stream->input);
    struct extent extent = measure(input);
    if (!extent.length && input.len > STREAM_LONGEST_RECORD)
        extent.length = input.len;
    stream->taken = extent.length;
    if (!extent.length)
        return false;
    wanted = wanted && !stream->skipping;
    if (wanted && extent.length > STREAM_LONGEST_RECORD)
        report(stream, stream->line + 1, "the line is longer than 4 MiB");
    else if (wanted)
        take_record(stream, slice_head(input, extent.length), false);
    stream->skipping = extent.lines == 0;
    stream->line += extent.lines;
    return true;
}

/* A writer may cut off what it failed to write whole, so half a line is not kept but read again. */
static void rewind_to_whole_line(struct stream *stream)
{
    struct stat info;
    stream->offset -= (off_t)buf_len(&stream->input);
    if (fstat(stream->fd, &info) == 0 && info.st_size < stream->offset)
        stream->offset = info.st_size;
    lseek(stream->fd, stream->offset, SEEK_SET);
    buf_truncate(&stream->input, 0);
    stream->drained = false;
}

static void meet_end(struct stream *stream, bool wanted)
{
    if (stream->unfinished && stream->options->follow && !stream->gunzip) {
        rewind_to_whole_line(stream);
        /* If it has been renamed, the next pass gets all that was written before that. */
        stream->unfinished = access(stream->path, F_OK) == 0;
        return;
    }
    stream->ended = true;
    if (wanted && !stream->skipping)
        take_record(stream, buf_slice(&stream->input), stream->unfinished);
}

static void advance(struct stream *stream, bool wanted)
{
    stream->has_entry = false;
    while (!stream->has_entry && !stream->ended) {
        if (take_next(stream, wanted))
            continue;
        if (!stream->drained) {
            read_more(stream);
            continue;
        }
        meet_end(stream, wanted);
        if (stream->unfinished)
            return;
    }
}

void stream_advance(struct stream *stream)
{
    advance(stream, true);
}

void stream_skip_present(struct stream *stream)
{
    advance(stream, false);
}
