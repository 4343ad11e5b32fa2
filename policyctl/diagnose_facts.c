/* Reads a home without opening it, since opening makes what is missing and tightens its mode. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/home.h"
#include "common/owner.h"
#include "credstore/keyring.h"
#include "mitm-ca/ca.h"
#include "policyctl/answer.h"
#include "policyctl/diagnose.h"
#include "policyctl/remote.h"
#include "proxyd/control/sandbox_store.h"
#include "proxyd/control/store_guard.h"
#include "rules/store.h"

#define DAEMON_PATIENCE (3 * SECOND)

static json_t *ask_daemon(const char *home, const char *operation, struct error *err)
{
    json_auto_t *request = xcheck(json_object());
    return remote_ask(home, DAEMON_PATIENCE, operation, request, err);
}

/* KEY=VALUE, less the mark that stands for a parent's login, which would not parse. */
static char *override_for(const json_t *setting)
{
    const char *key = answer_text(setting, "key"), *text = answer_text(setting, "text");
    const char *mark = strcmp(key, "upstream.proxy") == 0 ? strstr(text, "***@") : NULL;
    return mark ? xformat("%s=%.*s%s", key, (int)(mark - text), text, strchr(mark, '@') + 1)
                : xformat("%s=%s", key, text);
}

/* The daemon may have been given another file, or --set. */
static const struct settings *settings_in_force(const char *home, struct error *err)
{
    json_auto_t *answer = ask_daemon(home, "settings.list", err);
    if (!answer)
        return NULL;
    const json_t *list = json_object_get(answer, "settings");
    AUTO_FREE char **pairs = xcalloc(json_array_size(list), sizeof *pairs);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *setting = json_array_get(list, i);
        if (!answer_equals(setting, "source", "default"))
            pairs[count++] = override_for(setting);
    }
    const struct settings_sources sources = {.overrides = (const char *const *)pairs,
                                             .override_count = count};
    const struct settings *settings = settings_load(&sources, err);
    while (count)
        free(pairs[--count]);
    return settings;
}

static bool is_missing(const char *home, const char *name)
{
    AUTO_FREE char *path = home_path(home, name);
    return access(path, F_OK) != 0 && errno == ENOENT;
}

/* Even a reader makes SQLite's side files, unless it is told that the store is immutable. That
 * would hide the commits in a log that a crash left, so such a log is read as it lies. */
static sqlite3 *open_store(const char *home, struct error *err)
{
    AUTO_FREE char *path = home_path(home, HOME_STORE);
    AUTO_BUF struct buf uri = {0};
    buf_append_string(&uri, "file:");
    for (const char *at = path; *at; at++)
        buf_printf(&uri, "%%%02x", (uint8_t)*at);
    buf_append_string(&uri, is_missing(home, HOME_STORE "-wal")   ? "?immutable=1"
                            : is_missing(home, HOME_STORE "-shm") ? ""
                                                                  : "?readonly_shm=1");
    sqlite3 *db = NULL;
    if (sqlite3_open_v2(buf_string(&uri), &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) ==
        SQLITE_OK)
        return db;
    error_set(err, ERROR_INTERNAL, "cannot open the store %s: %s", path, sqlite3_errmsg(db));
    db_close(db);
    return NULL;
}

static bool read_store(sqlite3 *db, struct facts *facts, struct error *err)
{
    struct sandbox_directory *sandboxes = sandbox_store_load(db, err);
    if (!sandboxes)
        return false;
    struct endpoint_list *list = &facts->sandbox_listeners;
    list->items = xcalloc(sandbox_count(sandboxes), sizeof *list->items);
    for (size_t i = 0; i < sandbox_count(sandboxes); i++) {
        if (sandbox_at(sandboxes, i)->has_listener)
            list->items[list->count++] = sandbox_at(sandboxes, i)->listener;
    }
    sandbox_directory_unref(sandboxes);

    AUTO_CHANGES struct rule_changes rules = {0};
    struct keyring *keyring =
        rule_store_load(db, &rules, err) ? keyring_load(db, facts->home, err) : NULL;
    bool loaded = keyring != NULL;
    keyring_unref(keyring);
    return loaded;
}

static bool check_store(struct facts *facts, struct error *err)
{
    const char *home = facts->home;
    int64_t mark = store_guard_read_mark(home);
    if (!store_guard_check_size(home, mark, err))
        return false;
    if (is_missing(home, HOME_STORE))
        return true;
    sqlite3 *db = open_store(home, err);
    bool sound = db && store_guard_check(db, home, mark, err) && read_store(db, facts, err);
    db_close(db);
    return sound;
}

bool facts_gather(struct facts *facts, const char *given_home, struct error *err)
{
    facts->home = home_locate(given_home, err);
    AUTO_IDENTITY struct own_identity own = {0};
    if (!facts->home || !owner_become(facts->home, &own, err))
        return false;
    const char *home = facts->home;
    AUTO_FREE char *config = home_path(home, HOME_CONFIG);
    facts->now = clock_wall();
    facts->status = ask_daemon(home, "status", &facts->daemon);
    facts->settings =
        facts->status ? settings_in_force(home, &facts->settings_failure)
                      : settings_load(&(struct settings_sources){.file = config,
                                                                 .managed = MANAGED_SETTINGS_FILE},
                                      &facts->settings_failure);
    if (is_missing(home, CA_FILE_NAME))
        facts->ca_failure.code = ERROR_NOT_FOUND;
    else
        facts->ca = ca_open(home, facts->now, 0, &facts->ca_failure);
    if (facts_lack_daemon(facts))
        facts->store_damaged = !check_store(facts, &facts->store_failure);
    return true;
}

void facts_release(struct facts *facts)
{
    free(facts->home);
    json_decref(facts->status);
    settings_release(facts->settings);
    ca_unref(facts->ca);
    free(facts->sandbox_listeners.items);
}
