#include "common/settings_table.h"

#include "common/clock.h"
#include "common/text.h"

#define AT(field) offsetof(struct settings, field)
#define TIMER_RANGE .min = MILLISECOND, .max = 365 * DAY

const struct setting settings_table[] = {
    {"listen.proxy", AT(listen_proxy), &setting_listeners, "127.0.0.1:3128",
     "Where the proxy listens for CONNECT, absolute-form HTTP and SOCKS5", .zero_word = "off"},
    {"listen.transparent", AT(listen_transparent), &setting_ports, "off",
     "Where redirected TCP arrives", .zero_word = "off"},
    {"listen.dns", AT(listen_dns), &setting_ports, "off",
     "Where guests' DNS arrives, over UDP and TCP", .zero_word = "off"},
    {"listen.metrics", AT(listen_metrics), &setting_ports, "off",
     "Where Prometheus metrics, health and readiness are served", .zero_word = "off"},
    {"listen.anonymous", AT(listen_anonymous), &setting_boolean, "true",
     "Whether unregistered loopback clients count as sandbox default, while no sandbox has a "
     "token"},
    {"workers", AT(workers), &setting_count, "auto",
     "Threads that carry traffic; auto is one for each core", .min = 1, .max = 1024,
     .zero_word = "auto", .restart = true},

    {"dns.servers", AT(dns_servers), &setting_servers, "system",
     "Name servers, each an address with an optional port", .zero_word = "system"},
    {"dns.hosts_file", AT(dns_hosts_file), &setting_path, SYSTEM_HOSTS_FILE,
     "File of names and their addresses, which is read before DNS is asked", .zero_word = "none"},
    {"upstream.ca_file", AT(upstream_ca_file), &setting_path, "none",
     "PEM file of roots to trust upstream, besides the system's", .zero_word = "none"},
    {"upstream.proxy", AT(upstream_proxy), &setting_parent, "none",
     "Parent proxy that carries all traffic", .zero_word = "none"},
    {"upstream.no_proxy", AT(upstream_no_proxy), &setting_bypass, "none",
     "Hosts, suffixes and CIDRs that skip the parent, though not the policy", .zero_word = "none"},
    {"upstream.parent_resolves", AT(upstream_parent_resolves), &setting_boolean, "false",
     "Whether names go to the parent unresolved, and so skip the checks of their addresses"},

    {"tls.inspect", AT(tls_inspect), &setting_choice, "needed",
     "Which TLS connections are inspected: needed (by a rule or a secret) or all",
     .words = {"needed", "all"}},
    {"deny.connect", AT(deny_connect), &setting_choice, "tls",
     "How a denied CONNECT gets its 403: tls (inside the connection) or status",
     .words = {"tls", "status"}},

    {"guard.exempt", AT(guard_exempt), &setting_cidrs, "none",
     "Ranges that do not count as internal addresses", .zero_word = "none"},
    {"policy.recheck_addresses", AT(policy_recheck_addresses), &setting_boolean, "true",
     "Whether deny rules for addresses also apply to what an allowed name resolves to"},
    {"geo.country_db", AT(geo_country_db), &setting_path, "none",
     "MaxMind database for country: resources and the records", .zero_word = "none"},
    {"geo.asn_db", AT(geo_asn_db), &setting_path, "none",
     "MaxMind database for asn: resources and the records", .zero_word = "none"},

    {"org.source", AT(org_source), &setting_location, "none",
     "File, or https://, etcd:// or etcds:// URL, of the organisation policy", .zero_word = "none"},
    {"org.key", AT(org_key), &setting_path, "none",
     "PEM file of the public key that verifies the organisation policy", .zero_word = "none"},
    {"org.ca_file", AT(org_ca_file), &setting_path, "none",
     "PEM file of the only roots that verify org.source's server", .zero_word = "none"},
    {"org.client_cert", AT(org_client_cert), &setting_path, "none",
     "PEM file of the certificate shown to org.source's server", .zero_word = "none"},
    {"org.client_key", AT(org_client_key), &setting_path, "none",
     "PEM file of that certificate's key, unless org.client_cert holds it", .zero_word = "none"},
    {"org.interval", AT(org_interval), &setting_duration, "5m", "How often org.source is polled",
     .min = 100 * MILLISECOND, .max = 365 * DAY},
    {"org.max_age", AT(org_max_age), &setting_duration, "1d",
     "How long the organisation policy holds unconfirmed, before everything is denied",
     .min = SECOND, .max = 365 * DAY, .zero_word = "none"},

    {"ca.backdate", AT(ca_backdate), &setting_duration, "30d",
     "How long before its making a new CA is valid", .max = 365 * DAY},
    {"ca.leaf_backdate", AT(ca_leaf_backdate), &setting_duration, "3d",
     "How long before its minting a leaf is valid, for guests whose clocks lag", .max = 90 * DAY},

    {"audit.results", AT(audit_results), &setting_choice, "notable",
     "Which requests get a record of their result: notable (failed or scrubbed) or all",
     .words = {"notable", "all"}},
    {"audit.progress_interval", AT(audit_progress_interval), &setting_duration, "5m",
     "How long an open connection's bytes may go without a record", .min = 100 * MILLISECOND,
     .max = DAY},
    {"audit.rotate_interval", AT(audit_rotate_interval), &setting_duration, "5m",
     "Age at which an audit file is closed; 0 for no limit", .max = 365 * DAY},
    {"audit.rotate_events", AT(audit_rotate_events), &setting_count, "1000",
     "Records at which an audit file is closed; 0 for no limit", .max = 1000000000000},
    {"audit.rotate_bytes", AT(audit_rotate_bytes), &setting_size, "50MiB",
     "Size at which an audit file is closed; 0 for no limit", .max = UINT64_C(1) << 40},
    {"audit.retention", AT(audit_retention), &setting_duration, "0",
     "Age at which a finished audit file is pruned; 0 for never", .max = 36500 * DAY},
    {"audit.max_bytes", AT(audit_max_bytes), &setting_size, "0",
     "Size of all finished audit files past which the oldest are pruned; 0 for no limit",
     .max = UINT64_C(1) << 50},
    {"audit.on_failure", AT(audit_on_failure), &setting_choice, "deny",
     "What traffic meets while records cannot be written: deny (503) or count (it passes)",
     .words = {"deny", "count"}},
    {"audit.denials_per_second", AT(audit_denials_per_second), &setting_count, "100",
     "Denials of one sandbox that get a record each, before the rest fold into one",
     .max = 1000000000},
    {"audit.reserve", AT(audit_reserve), &setting_size, "256MiB",
     "Free space, at most a tenth of the disk, under which sandboxes that fill it get 503",
     .max = UINT64_C(1) << 40},

    {"limits.head_bytes", AT(limits_head_bytes), &setting_size, "64KiB",
     "Largest head of a request or a response", .min = 256, .max = 16 * MIB},
    {"limits.head_fields", AT(limits_head_fields), &setting_count, "256", "Most fields in a head",
     .min = 1, .max = 65536},
    {"limits.client_hello_bytes", AT(limits_client_hello_bytes), &setting_size, "64KiB",
     "Largest TLS ClientHello", .min = 256, .max = MIB},
    {"limits.connections", AT(limits_connections), &setting_count, "auto",
     "Most client connections at once; auto follows the descriptor limit", .min = 1,
     .max = 100000000, .zero_word = "auto"},
    {"limits.sandbox_connections", AT(limits_sandbox_connections), &setting_count, "auto",
     "Most connections of one sandbox; auto is half of what the others leave free", .min = 1,
     .max = 100000000, .zero_word = "auto"},
    {"limits.sandbox_memory", AT(limits_sandbox_memory), &setting_size, "1GiB",
     "Most bytes in buffers for one sandbox; past it, connections that hold them are reset",
     .min = MIB, .max = (uint64_t)1 << 40},
    {"limits.h2_streams", AT(limits_h2_streams), &setting_count, "128",
     "Most streams at once on an HTTP/2 connection", .min = 1, .max = 65536},
    {"limits.h2_frame_burst", AT(limits_h2_frame_burst), &setting_count, "2000",
     "Most HTTP/2 frames that carry no message, at once or in ten seconds", .min = 10,
     .max = 10000000},
    {"limits.leaves_per_second", AT(limits_leaves_per_second), &setting_count, "200",
     "Most new leaf certificates that one sandbox gets in a second", .min = 1, .max = 1000000},
    {"limits.log_rows", AT(limits_log_rows), &setting_count, "10000",
     "Rows of policyctl log kept for each sandbox; the oldest are dropped", .min = 1,
     .max = 10000000},
    {"limits.pending_approvals", AT(limits_pending_approvals), &setting_count, "1000",
     "Pending approvals kept for each sandbox; the oldest are dropped", .min = 1, .max = 100000},
    {"limits.remembered_addresses", AT(limits_remembered_addresses), &setting_count, "4096",
     "Addresses whose names are remembered for each sandbox; the least used are dropped", .min = 16,
     .max = 65536},

    {"timeouts.head", AT(timeouts_head), &setting_duration, "30s",
     "Time to complete a request's head or a TLS handshake", TIMER_RANGE},
    {"timeouts.resolve", AT(timeouts_resolve), &setting_duration, "10s", "Time to resolve a name",
     TIMER_RANGE},
    {"timeouts.connect", AT(timeouts_connect), &setting_duration, "30s",
     "Time to connect to an upstream", TIMER_RANGE},
    {"timeouts.first_byte", AT(timeouts_first_byte), &setting_duration, "30m",
     "Time for an upstream to begin its response", TIMER_RANGE},
    {"timeouts.idle", AT(timeouts_idle), &setting_duration, "1h",
     "Time that a stream or a tunnel may go without traffic either way", TIMER_RANGE},
    {"timeouts.pool_idle", AT(timeouts_pool_idle), &setting_duration, "1m",
     "Time that an unused upstream connection is kept for reuse", TIMER_RANGE},
    {"timeouts.secret_source", AT(timeouts_secret_source), &setting_duration, "30s",
     "Time that a secret's command or vault gets to give its value", TIMER_RANGE},
    {"timeouts.drain", AT(timeouts_drain), &setting_duration, "30s",
     "Time that open connections get to finish at shutdown", .max = 365 * DAY},
};

const size_t settings_table_count = COUNT_OF(settings_table);

const struct setting *setting_find(const char *key)
{
    for (size_t i = 0; i < settings_table_count; i++) {
        if (strcmp(settings_table[i].key, key) == 0)
            return &settings_table[i];
    }
    return NULL;
}

static const char *first_of_group(const char *group)
{
    size_t length = strlen(group);
    for (size_t i = 0; i < settings_table_count; i++) {
        const char *key = settings_table[i].key;
        if (strncmp(key, group, length) == 0 && key[length] == '.')
            return key;
    }
    return NULL;
}

bool setting_is_group(const char *key)
{
    return first_of_group(key) != NULL;
}

static const char *last_part(const char *key)
{
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

/* By spelling, or else by its last part alone, as wrong indentation leaves it. */
static const char *nearest_key(const char *typed)
{
    struct text_suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < settings_table_count; i++)
        text_suggest(&suggestion, settings_table[i].key);
    for (size_t i = 0; !suggestion.nearest && i < settings_table_count; i++) {
        if (strcmp(last_part(settings_table[i].key), last_part(typed)) == 0)
            return settings_table[i].key;
    }
    return suggestion.nearest;
}

const struct setting *setting_require(const char *key, struct error *err)
{
    const struct setting *setting = setting_find(key);
    if (setting)
        return setting;
    const char *nearest = nearest_key(key);
    if (setting_is_group(key))
        error_set(err, ERROR_INVALID, "'%s' is a group of settings; name one of them, such as %s",
                  key, first_of_group(key));
    else if (nearest)
        error_set(err, ERROR_INVALID, "unknown setting '%s'; did you mean '%s'?",
                  SHOWN(slice_of(key)), nearest);
    else
        error_set(err, ERROR_INVALID, "unknown setting '%s'; `policyctl settings list` shows them",
                  SHOWN(slice_of(key)));
    return NULL;
}
