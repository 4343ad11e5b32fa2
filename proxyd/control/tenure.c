#include "proxyd/control/tenure.h"

#include <stdlib.h>
#include <unistd.h>

#include "audit/management.h"
#include "common/clock.h"
#include "common/path.h"
#include "proxyd/control/call.h"
#include "proxyd/control/load.h"
#include "proxyd/control/schema.h"

void control_set_followers(struct control *control, const struct control_followers *followers)
{
    control->followers = *followers;
}

void control_hold(struct control *control)
{
    pthread_mutex_lock(&control->writer_lock);
}

void control_release(struct control *control)
{
    pthread_mutex_unlock(&control->writer_lock);
}

bool control_has_yielded(const struct control *control)
{
    return control->yielded;
}

bool control_end_branch(struct control *control, struct seal_link *last, struct error *err)
{
    control_end_session(control);
    return audit_writer_end_branch(control->audit, last, err);
}

int control_home_lock(const struct control *control)
{
    return control->home_lock;
}

void control_yield(struct control *control)
{
    control->yielded = true;
}

void control_unlock_home(struct control *control)
{
    INVARIANT(control->yielded);
    close(control->home_lock);
    control->home_lock = -1;
}

json_t *control_settings_origin(const struct control *control)
{
    struct error err;
    AUTO_FREE char *file = path_absolute(control->config_file, NULL, &err);
    json_t *overrides = JSON_PACK("[]");
    for (size_t i = 0; i < control->override_count; i++)
        json_push(overrides, json_text(slice_of(control->overrides[i])));
    return JSON_PACK("{s:o, s:b, s:o}", "file",
                     json_text(slice_of(file ? file : control->config_file)), "required",
                     control->config_required, "overrides", overrides);
}

static const struct settings *read_settings(const json_t *origin, struct error *err)
{
    const json_t *given = json_object_get(origin, "overrides");
    AUTO_FREE const char **overrides = xcalloc(json_array_size(given) + 1, sizeof(char *));
    struct settings_sources sources = {
        .file = json_string_value(json_object_get(origin, "file")),
        .file_required = json_is_true(json_object_get(origin, "required")),
        .overrides = overrides,
        .managed = MANAGED_SETTINGS_FILE,
    };
    for (const char *text;
         (text = json_string_value(json_array_get(given, sources.override_count)));)
        overrides[sources.override_count++] = text;
    return settings_load(&sources, err);
}

/* In one transaction, since the owner may store its next change once it has given up waiting. */
static bool load_stored(struct control *control, struct generation *next, struct error *err)
{
    sqlite3 *db = control->writer;
    bool ok = db_run(db, "BEGIN", NULL, err) && schema_check_version(db, err) &&
              schema_read_state(db, next, err) && load_complete(control, db, next, NULL, err);
    db_rollback(db);
    return ok;
}

bool control_catch_up(struct control *control, const json_t *origin, struct error *err)
{
    const struct control_hooks *hooks = &control->hooks;
    struct generation *next = generation_new(NULL);
    next->settings =
        origin ? read_settings(origin, err) : settings_retain(control->current->settings);
    if (!next->settings || !load_stored(control, next, err) ||
        !hooks->prepare(hooks->context, next, err)) {
        generation_unref(next);
        return false;
    }
    control_enforce(control, next);
    return true;
}
