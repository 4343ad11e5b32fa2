#include "proxyd/control/stored_config.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/broker.h"
#include "common/file.h"
#include "common/log.h"

bool stored_config_read(const struct control *control, struct buf *text, struct error *err)
{
    return file_read(control->config_file, SETTINGS_FILE_LIMIT, text, err) ||
           (err->code == ERROR_NOT_FOUND && !control->config_required);
}

static bool holds_password(const struct settings *settings)
{
    return parent_has_credentials(&settings->upstream_proxy);
}

/* A file that is not ours to change, as on a read-only mount, still serves. */
static void keep_private(const char *path)
{
    struct stat status;
    if (broker_stat(path, &status) && S_ISREG(status.st_mode) && (status.st_mode & 077) &&
        chmod(path, status.st_mode & S_IRWXU) != 0)
        log_warning(
            "other users can read %s, and upstream.proxy has a password; run chmod 600 on it",
            path);
}

/* By itself, since an override may hide the file's password. When in doubt, it does. */
static bool text_holds_password(const char *path, struct slice text)
{
    struct error ignored;
    const struct settings *settings =
        settings_load(&(struct settings_sources){.file = path, .file_text = &text}, &ignored);
    bool holds = settings ? holds_password(settings) : slice_has(text, '@');
    settings_release(settings);
    return holds;
}

const struct settings *stored_config_settings(const struct control *control,
                                              const struct slice *text, struct error *err)
{
    const struct settings_sources sources = {
        .file = control->config_file,
        .file_required = control->config_required,
        .file_text = text,
        .overrides = (const char *const *)control->overrides,
        .override_count = control->override_count,
        .managed = MANAGED_SETTINGS_FILE,
    };
    const struct settings *settings = settings_load(&sources, err);
    if (settings && !text && holds_password(settings))
        keep_private(control->config_file);
    return settings;
}

bool stored_config_write(const struct control *control, struct slice text, struct config_undo *undo,
                         struct error *err)
{
    struct stat status;
    undo->path = realpath(control->config_file, NULL);
    if (!undo->path)
        undo->path = xstrdup(control->config_file);
    undo->existed = broker_stat(undo->path, &status);
    undo->mode = undo->existed ? status.st_mode & ACCESSPERMS : 0600;
    mode_t mode = text_holds_password(undo->path, text) ? 0600 : undo->mode;
    return stored_config_read(control, &undo->text, err) &&
           broker_replace_config(undo->path, text, mode, err);
}

void stored_config_undo(const struct config_undo *undo)
{
    struct error err;
    bool ok = undo->existed
                  ? broker_replace_config(undo->path, buf_slice(&undo->text), undo->mode, &err)
                  : unlink(undo->path) == 0 || FAIL_ERRNO(&err, "cannot remove %s", undo->path);
    if (!ok)
        log_error("%s keeps a change that was called off: %s", undo->path, err.message);
}

void config_undo_free(struct config_undo *undo)
{
    free(undo->path);
    buf_free(&undo->text);
}
