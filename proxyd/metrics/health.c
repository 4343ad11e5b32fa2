#include "proxyd/metrics/health.h"

static bool has_stuck_worker(const struct report *report)
{
    return report->stuck_workers > 0;
}

/* The status waits for the workers, so a stuck one would be told twice. */
static bool has_no_status(const struct report *report)
{
    return report->status_late && !report->stuck_workers;
}

static bool is_draining(const struct report *report)
{
    return json_is_true(report_find(report, "draining"));
}

/* A disk with no room counts before any record has been lost to it. */
bool health_audit_is_unwritable(const struct report *report)
{
    const json_t *room = report_find(report, "audit.free_bytes");
    return json_is_true(report_find(report, "audit.full")) ||
           (room && json_integer_value(room) == 0);
}

static bool refuses_for_audit(const struct report *report)
{
    return health_audit_is_unwritable(report) && report_says(report, "audit.on_failure", "deny");
}

static bool is_org_pending(const struct report *report)
{
    return report_says(report, "governance.state", "pending");
}

static bool is_org_stale(const struct report *report)
{
    return report_says(report, "governance.state", "stale");
}

/* With no descriptor left, the next accept will fail, though none may have been tried. */
static bool cannot_accept(const struct report *report)
{
    const json_t *open = report_find(report, "process.open_fds");
    return report->sum.accept_failing ||
           (open &&
            json_integer_value(open) >= json_integer_value(report_find(report, "process.max_fds")));
}

static const struct {
    const char *name;
    bool (*holds)(const struct report *report);
    const char *sentence;
} reasons[] = {
    /* Only the first is a reason to restart the daemon. */
    {"worker_stuck", has_stuck_worker, "a worker does not answer"},
    {"status_late", has_no_status, "the daemon's status could not be had in time"},
    {"draining", is_draining, "the daemon is stopping, and takes no new connection"},
    {"audit_unwritable", refuses_for_audit, "records cannot be written, so traffic is refused"},
    {"org_pending", is_org_pending, "no organisation policy has been received yet"},
    {"org_stale", is_org_stale, "the organisation policy was not confirmed within org.max_age"},
    {"accept_failing", cannot_accept, "connections cannot be accepted; see the descriptor limit"},
};

static unsigned write_reasons(size_t count, const struct report *report, struct buf *out)
{
    bool well = true;
    for (size_t i = 0; i < count; i++) {
        if (reasons[i].holds(report)) {
            buf_printf(out, "%s: %s\n", reasons[i].name, reasons[i].sentence);
            well = false;
        }
    }
    if (well)
        buf_append_string(out, "ok\n");
    return well ? 200 : 503;
}

unsigned health_write_live(const struct report *report, struct buf *out)
{
    return write_reasons(1, report, out);
}

unsigned health_write_ready(const struct report *report, struct buf *out)
{
    return write_reasons(COUNT_OF(reasons), report, out);
}

const char *health_reason(size_t index)
{
    return index < COUNT_OF(reasons) ? reasons[index].name : NULL;
}

bool health_reason_holds(size_t index, const struct report *report)
{
    return reasons[index].holds(report);
}
