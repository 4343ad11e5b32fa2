/* Taking up the files that earlier writers left unfinished. */
#include <dirent.h>
#include <stdlib.h>

#include "audit/writer_state.h"
#include "common/alloc.h"

static int is_unfinished(const struct dirent *entry)
{
    return audit_file_is_unfinished(entry->d_name);
}

/* One that is sealed has its place in the chain already. Within a session the sequence decides,
 * since the clock may have gone back. */
static bool comes_before(const struct audit_file *a, const struct audit_file *b)
{
    if (a->sealed || b->sealed)
        return a->sealed && (!b->sealed || a->seal.self.number < b->seal.self.number);
    return strcmp(a->session_id, b->session_id) == 0 && a->sequence < b->sequence;
}

static void queue_leftovers(struct audit_writer *writer, struct audit_file **files, size_t count)
{
    for (size_t left = count; left; left--) {
        size_t first = count;
        for (size_t i = 0; i < count; i++) {
            if (files[i] && (first == count || comes_before(files[i], files[first])))
                first = i;
        }
        struct audit_file *file = files[first];
        files[first] = NULL;
        bool shared = file->sequence == AUDIT_SHARED_SEQUENCE;
        if (left == 1 && shared && !file->sealed && writer->mode == AUDIT_MODE_COMMAND) {
            writer->current = file;
            memcpy(writer->session_id, file->session_id, UUID_SIZE);
        } else {
            list_append(&writer->retired, &file->link);
            writer->retired_count++;
            writer->files_recovered += !shared;
        }
    }
}

bool writer_recover(struct audit_writer *writer, struct error *err)
{
    struct dirent **entries;
    int found = scandir(writer->folder, &entries, is_unfinished, alphasort);
    if (found < 0)
        return FAIL_ERRNO(err, "cannot read the audit folder %s", writer->folder);
    AUTO_FREE struct audit_file **files = xcalloc((size_t)found + 1, sizeof(struct audit_file *));
    size_t count = 0;
    bool ok = true;
    for (int i = 0; i < found; i++) {
        const char *name = entries[i]->d_name;
        if (ok && (files[count] = audit_file_reopen(writer->folder, name, &writer->chain.key, err)))
            count++;
        else
            ok = ok && err->code == ERROR_CONFLICT; /* it is a draining daemon's */
        free(entries[i]);
    }
    free((void *)entries);
    if (ok)
        queue_leftovers(writer, files, count);
    while (!ok && count)
        audit_file_close(files[--count]);
    return ok;
}
