#include "audit/chain.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "common/home.h"
#include "common/key_file.h"
#include "common/log.h"

#define HEAD_FILE "audit.head"
#define HEAD_LIMIT (4 * KIB)
/* The head before the first seal, which tells a new chain from one whose head was lost. */
#define FIRST_HEAD SLICE("{\"number\":0}\n")

static int compare_seals(const void *left, const void *right)
{
    const struct seal *a = left, *b = right;
    if (seal_place(a) != seal_place(b))
        return seal_place(a) < seal_place(b) ? -1 : 1;
    return (a->self.number > b->self.number) - (a->self.number < b->self.number);
}

bool audit_chain_list(const char *folder, const struct audit_key *key, struct seal_list *list,
                      struct error *err)
{
    *list = (struct seal_list){0};
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT || FAIL_ERRNO(err, "cannot read the audit folder %s", folder);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct seal seal;
        if (!slice_ends_with(slice_of(entry->d_name), SLICE(".jsonl")) ||
            seal_read_file(folder, entry->d_name, NULL, &seal) == SEAL_ABSENT ||
            strcmp(seal.self.file, entry->d_name) != 0 ||
            (key && strcmp(seal.key_id, key->id) != 0))
            continue;
        list->seals = xgrow(list->seals, list->count, sizeof seal);
        list->seals[list->count++] = seal;
    }
    closedir(entries);
    if (list->count)
        qsort(list->seals, list->count, sizeof *list->seals, compare_seals);
    return true;
}

static bool read_head(const char *path, struct seal_link *head, struct seal_marks *marks)
{
    struct error err;
    AUTO_BUF struct buf text = {0};
    json_auto_t *object =
        file_read(path, HEAD_LIMIT, &text, &err) ? json_parse(buf_slice(&text), &err) : NULL;
    marks->pruned = (uint64_t)json_integer_value(json_object_get(object, "pruned_through"));
    marks->missing = (uint64_t)json_integer_value(json_object_get(object, "pruned_missing"));
    if (seal_link_from_json(object, head))
        return true;
    *head = (struct seal_link){0};
    return slice_equal(buf_slice(&text), FIRST_HEAD);
}

bool audit_chain_read_head(const char *home, struct seal_link *head)
{
    AUTO_FREE char *path = home_path(home, HEAD_FILE);
    return read_head(path, head, &(struct seal_marks){0}) && head->number;
}

/* Moves the head on to `seal`, unless it is there already or the seal is of another line. */
static bool advance(struct audit_chain *chain, const struct seal *seal, struct error *err)
{
    if (seal->self.branch != chain->branch || seal->self.number <= chain->head.number)
        return true;
    if (!chain->branch) {
        AUTO_BUF struct buf text = {0};
        json_auto_t *object = seal_link_to_json(&seal->self);
        json_object_set_new(object, "pruned_through", json_integer((json_int_t)seal->marks.pruned));
        json_object_set_new(object, "pruned_missing",
                            json_integer((json_int_t)seal->marks.missing));
        json_append(&text, object);
        buf_append_byte(&text, '\n');
        if (text.failed)
            return FAIL(err, ERROR_INTERNAL, "no memory to write %s", chain->head_path);
        if (!file_replace(chain->head_path, buf_slice(&text), 0600, err))
            return false;
    }
    chain->head = seal->self;
    chain->marks = seal->marks;
    return true;
}

/* A lost head is taken from the newest file. */
static bool find_head(struct audit_chain *chain, const char *folder, struct error *err)
{
    struct seal_list list;
    if (read_head(chain->head_path, &chain->head, &chain->marks))
        return true;
    if (!audit_chain_list(folder, &chain->key, &list, err))
        return false;
    AUTO_FREE struct seal *seals = list.seals;
    for (size_t i = list.count; i-- > 0;) {
        struct seal seal;
        if (seal_read_file(folder, seals[i].self.file, &chain->key, &seal) != SEAL_SIGNED ||
            seal.self.branch)
            continue;
        log_warning("%s is missing or damaged; the chain goes on from %s", chain->head_path,
                    seal.self.file);
        return advance(chain, &seal, err);
    }
    return FAIL(err, ERROR_CONFLICT,
                "%s is missing or damaged; copy the newest finished audit file back into %s, and "
                "the chain goes on from it, or move the head and " AUDIT_KEY_FILE
                " away to begin a new chain",
                chain->head_path, folder);
}

static bool make_first_key(const struct audit_chain *chain, const char *path, const char *folder,
                           struct error *err)
{
    struct seal_list list;
    if (!audit_chain_list(folder, NULL, &list, err))
        return false;
    free(list.seals);
    struct seal_link head;
    bool is_new = access(chain->head_path, F_OK) != 0 ||
                  (read_head(chain->head_path, &head, &(struct seal_marks){0}) && !head.number);
    if (list.count || !is_new)
        return FAIL(err, ERROR_CONFLICT,
                    "%s, the key that signs the audit files, is missing; restore it, or move %s "
                    "and %s away to begin a new chain",
                    path, folder, chain->head_path);
    return file_replace(chain->head_path, FIRST_HEAD, 0600, err) &&
           key_file_create_ed25519(path, err);
}

bool audit_chain_open(struct audit_chain *chain, const char *home, const char *folder,
                      struct error *err)
{
    AUTO_FREE char *path = home_path(home, AUDIT_KEY_FILE);
    chain->head_path = home_path(home, HEAD_FILE);
    return (access(path, F_OK) == 0 || make_first_key(chain, path, folder, err)) &&
           audit_key_read(&chain->key, path, true, err) && find_head(chain, folder, err);
}

bool audit_chain_resume(struct audit_chain *chain, const char *folder, struct error *err)
{
    struct audit_chain resumed = *chain;
    resumed.branch = 0;
    if (!find_head(&resumed, folder, err))
        return false;
    chain->head = resumed.head;
    chain->marks = resumed.marks;
    chain->branch = 0;
    return true;
}

void audit_chain_close(struct audit_chain *chain)
{
    audit_key_release(&chain->key);
    free(chain->head_path);
}

static bool add_seal(const struct audit_chain *chain, struct audit_file *file,
                     struct slice identity, struct error *err)
{
    AUTO_BUF struct buf line = {0};
    struct seal *seal = &file->seal;
    /* A power cut must not leave a seal without its records. */
    if (!audit_file_sync(file, err))
        return false;
    seal->self.number = chain->head.number + 1;
    seal->self.branch = chain->branch;
    seal->previous = chain->head;
    if (seal->marks.pruned <= chain->marks.pruned) {
        seal->marks.pruned = chain->marks.pruned;
        seal->marks.missing = chain->marks.missing;
    }
    seal->time = clock_wall();
    seal->records = file->records;
    hash_read(file->digest, seal->content_hash);
    file->sealed = seal_format(seal, identity, &chain->key, &line, err) &&
                   audit_file_append(file, buf_slice(&line), 0, err);
    return file->sealed;
}

bool audit_chain_finish(struct audit_chain *chain, struct audit_file *file, struct slice identity,
                        struct error *err)
{
    return (file->sealed || add_seal(chain, file, identity, err)) && audit_file_sync(file, err) &&
           advance(chain, &file->seal, err) && audit_file_publish(file, err);
}
