#include "proxyd/metrics/exposition.h"

#include <inttypes.h>

#include "common/clock.h"
#include "proxyd/metrics/health.h"

struct family {
    const char *name, *type;
    void (*write)(const struct family *family, const struct report *report, struct buf *out);
    size_t offset;     /* in the sample */
    const char *where; /* a path in the status, or what some counters' names begin with */
    const char *help;
};

static const void *in_sample(const struct family *family, const struct report *report)
{
    return (const char *)&report->sum + family->offset;
}

static void put(struct buf *out, const struct family *family, uint64_t value)
{
    buf_printf(out, "%s %" PRIu64 "\n", family->name, value);
}

static void put_labelled(struct buf *out, const struct family *family, struct slice label,
                         const char *text, uint64_t value)
{
    buf_printf(out, "%s{%.*s=\"%s\"} %" PRIu64 "\n", family->name, SLICE_ARG(label), text, value);
}

static void write_sampled(const struct family *family, const struct report *report, struct buf *out)
{
    put(out, family, *(const uint64_t *)in_sample(family, report));
}

/* A number, a truth, a list's length or a time. One that the status lacks has no sample. */
static void write_status(const struct family *family, const struct report *report, struct buf *out)
{
    const json_t *value = report_find(report, family->where);
    int64_t time = 0;
    if (json_is_integer(value))
        put(out, family, (uint64_t)json_integer_value(value));
    else if (json_is_real(value))
        buf_printf(out, "%s %.6f\n", family->name, json_real_value(value));
    else if (json_is_boolean(value))
        put(out, family, json_is_true(value));
    else if (json_is_array(value))
        put(out, family, json_array_size(value));
    else if (json_is_string(value) && clock_parse(json_slice(value), &time))
        put(out, family, (uint64_t)(time / SECOND));
}

static void write_presence(const struct family *family, const struct report *report,
                           struct buf *out)
{
    put(out, family, report_find(report, family->where) != NULL);
}

/* The counters "limit_head" and so on become the label limit="head". */
static void write_group(const struct family *family, const struct report *report, struct buf *out)
{
    static const char *const names[] = {COUNTERS(COUNTER_NAME)};
    struct slice prefix = slice_of(family->where);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        if (slice_starts_with(slice_of(names[i]), prefix))
            put_labelled(out, family, slice_head(prefix, prefix.len - 1), names[i] + prefix.len,
                         report->sum.counters[i]);
    }
}

static void write_decisions(const struct family *family, const struct report *report,
                            struct buf *out)
{
    static const char *const types[DECIDED_COUNT] = {"connection", "request", "dns"};
    for (size_t type = 0; type < DECIDED_COUNT; type++) {
        const struct decision_counts *counts = &report->sum.measures.decisions[type];
        buf_printf(out, "%s{type=\"%s\",decision=\"allow\"} %" PRIu64 "\n", family->name,
                   types[type], counts->allowed);
        for (int observed = 0; observed <= 1; observed++) {
            for (enum deny_kind kind = 0; kind < DENY_KIND_COUNT; kind++)
                buf_printf(out, "%s{type=\"%s\",decision=\"%s\",deny_kind=\"%s\"} %" PRIu64 "\n",
                           family->name, types[type], observed ? "observe" : "deny",
                           deny_kind_name(kind),
                           (observed ? counts->observed : counts->denied)[kind]);
        }
    }
}

static const char *name_of_trouble(enum trouble_kind kind)
{
    return trouble_name(&(struct trouble){.kind = kind});
}

/* Kinds that share a name are one series, written at the first of them. */
static void write_troubles(const struct family *family, const struct report *report,
                           struct buf *out)
{
    for (enum trouble_kind kind = 0; kind < TROUBLE_KIND_COUNT; kind++) {
        uint64_t count = 0;
        bool first = true;
        for (enum trouble_kind other = 0; other < TROUBLE_KIND_COUNT; other++) {
            if (strcmp(name_of_trouble(other), name_of_trouble(kind)) == 0) {
                count += report->sum.measures.troubles[other];
                first = first && other >= kind;
            }
        }
        if (first && kind != TROUBLE_DENIED)
            put_labelled(out, family, SLICE("error"), name_of_trouble(kind), count);
    }
}

static void write_histogram(const struct family *family, const struct report *report,
                            struct buf *out)
{
    const struct histogram *histogram = in_sample(family, report);
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(latency_bounds); i++) {
        count += histogram->buckets[i];
        buf_printf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", family->name,
                   (double)latency_bounds[i] / SECOND, count);
    }
    count += histogram->buckets[COUNT_OF(latency_bounds)];
    buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", family->name, count);
    buf_printf(out, "%s_sum %.6f\n", family->name, (double)histogram->sum / SECOND);
    buf_printf(out, "%s_count %" PRIu64 "\n", family->name, count);
}

static void write_org_state(const struct family *family, const struct report *report,
                            struct buf *out)
{
    static const char *const states[] = {"pending", "synced", "failing", "stale"};
    const char *state = json_string_value(report_find(report, "governance.state"));
    for (size_t i = 0; state && i < COUNT_OF(states); i++)
        put_labelled(out, family, SLICE("state"), states[i], strcmp(state, states[i]) == 0);
}

static void write_writable(const struct family *family, const struct report *report,
                           struct buf *out)
{
    put(out, family, !health_audit_is_unwritable(report));
}

static void write_unready(const struct family *family, const struct report *report, struct buf *out)
{
    for (size_t i = 0; health_reason(i); i++)
        put_labelled(out, family, SLICE("reason"), health_reason(i),
                     health_reason_holds(i, report));
}

static void write_build(const struct family *family, const struct report *report, struct buf *out)
{
    (void)report;
    put_labelled(out, family, SLICE("version"), POSTERN_VERSION, 1);
}

#define AT(member) offsetof(struct sample, member)
#define COUNTED(counter) "counter", write_sampled, AT(counters[COUNT_##counter]), NULL
#define SAMPLED(member) "gauge", write_sampled, AT(member), NULL
#define TIMED(latency) "histogram", write_histogram, AT(measures.latencies[latency]), NULL
#define GROUPED(prefix) "counter", write_group, 0, prefix
#define STATUS(type, path) type, write_status, 0, path
#define CUSTOM(type, write) type, write, 0, NULL

static const struct family families[] = {
    {"postern_decisions_total", CUSTOM("counter", write_decisions),
     "Decisions. observe is a denial that observe mode let through."},
    {"postern_denials_total", COUNTED(DENIALS), "Denials of every type and kind."},
    {"postern_failures_total", CUSTOM("counter", write_troubles),
     "Connections and requests that could not be served, by Proxy-Status error."},
    {"postern_connections_total", COUNTED(CONNECTIONS), "Connections from guests."},
    {"postern_tunnels_total", COUNTED(TUNNELS), "Tunnels opened."},
    {"postern_requests_total", COUNTED(REQUESTS), "HTTP requests read."},
    {"postern_bytes_sent_total", COUNTED(BYTES_SENT), "Bytes that guests sent."},
    {"postern_bytes_received_total", COUNTED(BYTES_RECEIVED), "Bytes that guests received."},
    {"postern_clients_refused_total", COUNTED(STRANGERS), "Clients that were no sandbox."},
    {"postern_malformed_messages_total", COUNTED(MALFORMED), "Messages refused as malformed."},
    {"postern_accept_failures_total", COUNTED(ACCEPT_FAILURES), "Calls to accept that failed."},
    {"postern_open_connections", STATUS("gauge", "connections"), "Guests' open connections."},
    {"postern_connection_limit", STATUS("gauge", "connection_limit"), "The most that may be open."},
    {"postern_limits_reached_total", GROUPED("limit_"), "Times that each limit was reached."},
    {"postern_timeouts_total", GROUPED("timeout_"), "Times that each timeout ran out."},

    {"postern_resolve_seconds", TIMED(LATENCY_RESOLVE), "Lookups that went to a DNS server."},
    {"postern_connect_seconds", TIMED(LATENCY_CONNECT), "Upstream connections made, before TLS."},
    {"postern_handshake_seconds", TIMED(LATENCY_HANDSHAKE), "Upstream TLS handshakes completed."},
    {"postern_first_byte_seconds", TIMED(LATENCY_FIRST_BYTE),
     "From sending a request's head upstream to its response's head."},

    {"postern_dns_lookups_total", COUNTED(DNS_LOOKUPS), "Lookups sent to a DNS server."},
    {"postern_dns_queries_total", COUNTED(DNS_QUERIES), "DNS queries from guests."},
    {"postern_dns_malformed_total", COUNTED(DNS_MALFORMED), "Malformed DNS messages from guests."},
    {"postern_upstream_dials_total", COUNTED(DIALS), "Upstream connections begun."},
    {"postern_upstream_reuses_total", COUNTED(REUSES), "Requests sent on a pooled connection."},
    {"postern_upstream_retries_total", COUNTED(RETRIES), "Requests sent again."},
    {"postern_pool_idle_connections", SAMPLED(idle_upstreams), "Pooled and carrying no request."},
    {"postern_pool_busy_connections", SAMPLED(busy_upstreams), "Pooled and carrying a request."},
    {"postern_pool_origins", SAMPLED(origins), "Origins with a connection or a TLS session."},

    {"postern_audit_writable", CUSTOM("gauge", write_writable), "1 while records can be written."},
    {"postern_audit_healthy", STATUS("gauge", "audit.healthy"),
     "1 unless the last write, sync or rotation failed."},
    {"postern_audit_lost_records_total", STATUS("counter", "audit.lost_records"),
     "Records that were not written."},
    {"postern_audit_free_bytes", STATUS("gauge", "audit.free_bytes"), "Room on the audit disk."},
    {"postern_audit_reserve_bytes", STATUS("gauge", "audit.reserve_bytes"),
     "The room under which sandboxes that fill the disk are refused."},
    {"postern_audit_throttled_sandboxes", STATUS("gauge", "audit.throttled"),
     "Sandboxes refused for filling the disk."},
    {"postern_audit_records_total", STATUS("counter", "audit.records"), "Records written."},
    {"postern_audit_written_bytes_total", STATUS("counter", "audit.bytes"), "Bytes of records."},
    {"postern_audit_failures_total", COUNTED(AUDIT_FAILURES), "Batches that were not written."},
    {"postern_audit_files_finished_total", STATUS("counter", "audit.files_finished"),
     "Audit files finished."},

    {"postern_policy_revision", STATUS("gauge", "revision"), "Rises with each change."},
    {"postern_rules", STATUS("gauge", "counts.rules"), "Rules."},
    {"postern_sandboxes", STATUS("gauge", "counts.sandboxes"), "Sandboxes."},
    {"postern_reload_failing", "gauge", write_presence, 0, "reload_failure",
     "1 if the last reload failed."},
    {"postern_org_state", CUSTOM("gauge", write_org_state),
     "1 for the state of the organisation policy."},
    {"postern_org_serial", STATUS("gauge", "governance.serial"), "The policy's serial."},
    {"postern_org_confirmed_timestamp_seconds", STATUS("gauge", "governance.confirmed_at"),
     "When the organisation policy was last confirmed."},
    {"postern_org_expiry_timestamp_seconds", STATUS("gauge", "governance.expires_at"),
     "When everything will be denied, unless it is confirmed again."},
    {"postern_ca_expiry_timestamp_seconds", STATUS("gauge", "ca.not_after"),
     "When the CA expires."},
    {"postern_leaves_minted_total", COUNTED(LEAVES), "Certificates minted."},

    {"postern_secrets", STATUS("gauge", "counts.secrets"), "Secrets."},
    {"postern_secret_source_fetches_total", COUNTED(SOURCE_FETCHES), "Fetches of secrets' values."},
    {"postern_secret_source_failures_total", COUNTED(SOURCE_FAILURES), "Fetches that failed."},
    {"postern_secret_sources_failing", STATUS("gauge", "source_failures"),
     "Sources whose last fetch failed."},
    {"postern_helper_running", STATUS("gauge", "helper_running"),
     "1 while the process that runs secrets' commands is alive."},
    {"postern_responses_scrubbed_total", COUNTED(SCRUBBED), "Responses that had a secret masked."},

    {"postern_unready", CUSTOM("gauge", write_unready), "1 for each reason that /readyz gives."},
    {"postern_build_info", CUSTOM("gauge", write_build), "The version."},
    {"postern_workers", STATUS("gauge", "workers"), "Threads that carry traffic."},
    {"postern_uptime_seconds", STATUS("gauge", "uptime_seconds"), "Since the daemon started."},
    {"process_cpu_seconds_total", STATUS("counter", "process.cpu_seconds"), "CPU time used."},
    {"process_open_fds", STATUS("gauge", "process.open_fds"), "Open descriptors."},
    {"process_max_fds", STATUS("gauge", "process.max_fds"), "The limit on descriptors."},
    {"process_resident_memory_bytes", STATUS("gauge", "process.resident_bytes"), "Memory in use."},
    {"process_virtual_memory_bytes", STATUS("gauge", "process.virtual_bytes"), "Memory mapped."},
};

unsigned exposition_write(const struct report *report, struct buf *out)
{
    for (const struct family *each = families; each < families + COUNT_OF(families); each++) {
        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", each->name, each->help, each->name,
                   each->type);
        each->write(each, report, out);
    }
    return 200;
}
