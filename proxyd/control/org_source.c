#include "proxyd/control/org_source.h"

#include <sys/stat.h>

#include "common/file.h"
#include "rules/org_envelope.h"

struct source_kind {
    const char *prefix; /* of org.source, as the setting holds it */
    bool remote;
    bool (*fetch)(struct org_fetch *fetch, struct error *err);
};

static bool fetch_file(struct org_fetch *fetch, struct error *err)
{
    const char *path = fetch->settings->org_source;
    struct stat status;
    /* Opening a pipe could block for ever. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL_INVALID(err, "%s is not a regular file; set org.source to one", path);
    return file_read(path, ORG_ENVELOPE_LIMIT, &fetch->received, err);
}

static const struct source_kind kinds[] = {
    {"https://", true, org_https_fetch},
    {"etcd://", true, org_etcd_fetch},
    {"etcds://", true, org_etcd_fetch},
    {"", false, fetch_file},
};

static const struct source_kind *kind_of(const struct settings *settings)
{
    const struct source_kind *kind = kinds;
    while (!slice_starts_with(slice_of(settings->org_source), slice_of(kind->prefix)))
        kind++;
    return kind;
}

bool org_source_check_key(const struct settings *settings, struct error *err)
{
    return settings->org_key || !kind_of(settings)->remote ||
           FAIL_INVALID(err, "a remote org.source must be signed; first set org.key to the "
                             "organisation's public key");
}

bool org_source_fetch(struct org_fetch *fetch, struct error *err)
{
    return org_source_check_key(fetch->settings, err) &&
           kind_of(fetch->settings)->fetch(fetch, err);
}
