#include "audit/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "audit/file.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/home.h"

/* How far a record's time may be from its file's: it is written a little after it is made, and
 * clocks get corrected. */
#define CLOCK_MARGIN HOUR

/* A folder that changed so shortly before a scan may change again and keep its time. */
#define FOLDER_TIME_GRAIN (2 * SECOND)

struct listed_folder {
    char *path;
    dev_t device;
    ino_t inode;
    int64_t changed;
};

static int64_t change_time(const struct stat *info)
{
    return info->st_ctim.tv_sec * SECOND + info->st_ctim.tv_nsec / 1000;
}

void listing_add(struct listing *listing, struct slice path)
{
    if (slice_ends_with(path, SLICE(".jsonl" AUDIT_UNFINISHED)))
        path.len -= strlen(AUDIT_UNFINISHED);
    if (table_find(&listing->by_path, path))
        return;
    struct listed_file *file = xcalloc(1, sizeof *file + path.len + 1);
    memcpy(file->path, path.ptr, path.len);
    bool added = table_add(&listing->by_path, &file->by_path, slice_of(file->path));
    listing->files = xgrow(listing->files, listing->count, sizeof(struct listed_file *));
    listing->files[listing->count++] = xcheck(added ? file : NULL);
}

/* Links may lead to a folder twice, or in a circle. */
static void add_folder(struct listing *listing, const char *path, const struct stat *info)
{
    for (size_t i = 0; i < listing->folder_count; i++) {
        if (listing->folders[i].inode == info->st_ino && listing->folders[i].device == info->st_dev)
            return;
    }
    listing->folders = xgrow(listing->folders, listing->folder_count, sizeof *listing->folders);
    listing->folders[listing->folder_count++] =
        (struct listed_folder){xstrdup(path), info->st_dev, info->st_ino, change_time(info)};
}

bool listing_is_audit_name(const char *name)
{
    return fnmatch("*.jsonl", name, FNM_CASEFOLD | FNM_PERIOD) == 0 ||
           fnmatch("*.jsonl.*", name, FNM_CASEFOLD | FNM_PERIOD) == 0;
}

static void add_item(struct listing *listing, const char *folder, const struct dirent *item)
{
    AUTO_FREE char *path = home_path(folder, item->d_name);
    struct stat info;
    bool examined = item->d_type != DT_REG && stat(path, &info) == 0;
    if (examined && S_ISDIR(info.st_mode))
        add_folder(listing, path, &info);
    else if ((!examined || S_ISREG(info.st_mode)) && listing_is_audit_name(item->d_name))
        listing_add(listing, slice_of(path));
}

/* A pass may miss a file that is renamed meanwhile. That happens to a file once, so two suffice. */
static bool scan_folder(struct listing *listing, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    int failure = 0;
    for (int pass = 0; pass < 2 && !failure; pass++) {
        rewinddir(folder);
        for (const struct dirent *item; (errno = 0, item = readdir(folder));) {
            if (item->d_name[0] != '.')
                add_item(listing, path, item);
        }
        failure = errno;
    }
    closedir(folder);
    errno = failure;
    return !failure;
}

static void forget_folders(struct listing *listing)
{
    while (listing->folder_count)
        free(listing->folders[--listing->folder_count].path);
    free(listing->folders);
    listing->folders = NULL;
}

void listing_scan(struct listing *listing, const struct audit_reader_options *options)
{
    bool is_first = !listing->scanned;
    struct stat info;
    listing->scanned = clock_wall();
    forget_folders(listing);
    if (stat(options->path, &info) == 0)
        add_folder(listing, options->path, &info);
    for (size_t i = 0; i < listing->folder_count; i++) {
        const char *path = listing->folders[i].path;
        if (!scan_folder(listing, path) && is_first)
            options->on_damage(options->context, path, 0, strerror(errno));
    }
}

bool listing_is_stale(const struct listing *listing)
{
    for (size_t i = 0; i < listing->folder_count; i++) {
        const struct listed_folder *folder = &listing->folders[i];
        struct stat info;
        if (stat(folder->path, &info) != 0 || change_time(&info) != folder->changed ||
            llabs(listing->scanned - folder->changed) < FOLDER_TIME_GRAIN)
            return true;
    }
    return listing->folder_count == 0;
}

/* What the name of a daemon's file says. Any other file's is zeroed. */
struct file_name {
    int64_t created;
    struct slice session;
    uint64_t sequence;
};

static struct file_name parse_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    struct tm parts = {0};
    struct slice rest =
        slice_of(strptime(slash ? slash + 1 : path, "audit-%Y%m%dT%H%M%SZ-", &parts));
    struct file_name name = {timegm(&parts) * SECOND, slice_head(rest, UUID_SIZE - 1)};
    struct slice digits, ending;
    bool fits = slice_cut(slice_skip(rest, UUID_SIZE), '.', &digits, &ending) &&
                slice_to_uint(digits, UINT32_MAX, &name.sequence) &&
                name.sequence != AUDIT_SHARED_SEQUENCE;
    return fits ? name : (struct file_name){0};
}

struct named_file {
    struct file_name name;
    struct listed_file *file;
};

static int compare_names(const void *left, const void *right)
{
    const struct file_name *a = left, *b = right;
    int order =
        a->sequence && b->sequence ? memcmp(a->session.ptr, b->session.ptr, a->session.len) : 0;
    return order ? order : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* A file ends before the next of its session is created. */
static bool is_outside(const struct file_name *name, const struct file_name *next,
                       const struct audit_filter *filter)
{
    if (!name->sequence)
        return false;
    if (filter->until && name->created - CLOCK_MARGIN >= filter->until)
        return true;
    return next->sequence > name->sequence && slice_equal(next->session, name->session) &&
           next->created >= name->created && next->created + CLOCK_MARGIN < filter->since;
}

size_t listing_set_aside(struct listing *listing, const struct audit_filter *filter)
{
    if (!filter->since && !filter->until)
        return 0;
    AUTO_FREE struct named_file *named = xcalloc(listing->count + 1, sizeof *named);
    for (size_t i = 0; i < listing->count; i++)
        named[i] = (struct named_file){parse_name(listing->files[i]->path), listing->files[i]};
    qsort(named, listing->count, sizeof *named, compare_names);
    size_t front = 0, back = listing->count;
    for (size_t i = 0; i < listing->count; i++) {
        bool outside = is_outside(&named[i].name, &named[i + 1].name, filter);
        listing->files[outside ? front++ : --back] = named[i].file;
    }
    return front;
}

void listing_free(struct listing *listing)
{
    forget_folders(listing);
    table_free(&listing->by_path);
    for (size_t i = 0; i < listing->count; i++)
        free(listing->files[i]);
    free(listing->files);
}
