/* Every setting, typed. The table in settings_table.c gives each its key, default and meaning.
 * Durations are microseconds, sizes are bytes, and a text that is not set is NULL.
 * Loaded settings never change and are reference-counted, so any thread may hold them. */
#pragma once

#include "common/address.h"
#include "common/json.h"
#include "common/parent.h"

#define SYSTEM_HOSTS_FILE "/etc/hosts"
#define MANAGED_SETTINGS_FILE "/etc/postern/managed.yaml"

/* One of a setting's words. */
struct choice {
    int index;
    const char *word;
};

enum {
    INSPECT_NEEDED,
    INSPECT_ALL
};
enum {
    DENY_CONNECT_TLS,
    DENY_CONNECT_STATUS
};
enum {
    AUDIT_RESULTS_NOTABLE,
    AUDIT_RESULTS_ALL
};
enum {
    AUDIT_FAILURE_DENY,
    AUDIT_FAILURE_COUNT
};

struct settings {
    struct endpoint_list listen_proxy; /* empty when off */
    struct endpoint_list listen_transparent, listen_dns, listen_metrics;
    bool listen_anonymous;
    uint64_t workers; /* never 0: the default is the number of cores */

    struct endpoint_list dns_servers; /* empty for the system's */
    char *upstream_ca_file;           /* absolute */
    char *dns_hosts_file;             /* absolute */
    struct parent upstream_proxy;     /* ask proxyd/control/route.h whether it applies */
    struct bypass_list upstream_no_proxy;
    bool upstream_parent_resolves;

    struct choice tls_inspect;
    struct choice deny_connect;

    struct cidr_list guard_exempt;
    bool policy_recheck_addresses;
    char *geo_country_db, *geo_asn_db; /* absolute */

    char *org_source; /* an absolute path, or a URL with its scheme in lower case */
    char *org_key;    /* absolute, as are the next three */
    char *org_ca_file, *org_client_cert, *org_client_key;
    int64_t org_interval;
    int64_t org_max_age; /* 0: no limit */

    int64_t ca_backdate;
    int64_t ca_leaf_backdate;

    struct choice audit_results;
    int64_t audit_progress_interval;
    int64_t audit_rotate_interval;
    uint64_t audit_rotate_events;
    uint64_t audit_rotate_bytes;
    int64_t audit_retention;
    uint64_t audit_max_bytes;
    struct choice audit_on_failure;
    uint64_t audit_denials_per_second;
    uint64_t audit_reserve;

    uint64_t limits_head_bytes;
    uint64_t limits_head_fields;
    uint64_t limits_client_hello_bytes;
    uint64_t limits_connections;         /* 0: as many as the descriptor limit allows */
    uint64_t limits_sandbox_connections; /* 0: half of what the others leave */
    uint64_t limits_sandbox_memory;
    uint64_t limits_h2_streams;
    uint64_t limits_h2_frame_burst;
    uint64_t limits_leaves_per_second;
    uint64_t limits_log_rows;
    uint64_t limits_pending_approvals;
    uint64_t limits_remembered_addresses;

    int64_t timeouts_head;
    int64_t timeouts_resolve;
    int64_t timeouts_connect;
    int64_t timeouts_first_byte;
    int64_t timeouts_idle;
    int64_t timeouts_pool_idle;
    int64_t timeouts_secret_source;
    int64_t timeouts_drain;
};

#define SETTINGS_FILE_LIMIT MIB

/* Each value comes from the last of these that gives it: its default, the file, the overrides, the
 * pins, the managed file. */
struct settings_sources {
    const char *file;   /* NULL for none */
    bool file_required; /* otherwise a missing file reads as an empty one */
    /* If set, stands in for the file's contents, to try a change before it is written. */
    const struct slice *file_text;
    const char *const *overrides; /* KEY=VALUE, with commas in a list */
    size_t override_count;
    const char *pins;    /* an organisation's, as a JSON object; or NULL */
    const char *managed; /* a file that may be missing, and that only root may write; or NULL */
};

/* Returns one reference. A zeroed `sources` gives the defaults. */
MUST_CHECK const struct settings *settings_load(const struct settings_sources *sources,
                                                struct error *err);
const struct settings *settings_retain(const struct settings *settings);

/* A reference to the same settings with other pins, or with none for NULL. It reads no file. */
MUST_CHECK const struct settings *settings_pin(const struct settings *settings, const char *pins,
                                               struct error *err);

/* Whether the pins or the managed file give this key, so that no local change to it counts. */
bool settings_is_imposed(const struct settings *settings, const char *key);

/* Takes NULL too. */
void settings_release(const struct settings *settings);

/* One setting as {"key", "value", "text", "default", "source", "type", "restart", "meaning"}.
 * `value` is a boolean, a number, a string, a list of strings or null. `text` and `default` are
 * strings, as --set takes them. `source` is "default", "file", "override", "org" or "managed".
 * An unknown key is ERROR_INVALID, with the nearest suggested. */
MUST_CHECK json_t *settings_get(const struct settings *settings, const char *key,
                                struct error *err);

/* An array of them all, in the table's order. */
json_t *settings_list(const struct settings *settings);

/* The key of a setting that differs between the two and takes effect only at start, or NULL. */
const char *settings_restart_key(const struct settings *running, const struct settings *next);
