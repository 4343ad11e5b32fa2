#include "policyctl/follow.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "audit/reader.h"
#include "common/home.h"
#include "common/owner.h"
#include "common/quote.h"
#include "policyctl/client.h"

#define PAUSE_MS 100
#define BATCH_BYTES (4 * KIB)

/* A handler that returned would leave it waiting for a reader that has stalled. Nothing is held. */
static void on_interrupt(int signal_number)
{
    (void)signal_number;
    _exit(STATUS_OK);
}

static void note_damage(void *console, const char *path, uint64_t line, const char *cause)
{
    if (line)
        console_note(console, "Warning: %s:%" PRIu64 ": %s", path, line, cause);
    else
        console_note(console, "Warning: %s: %s", path, cause);
}

static void describe_subject(const struct audit_entry *entry, struct buf *out)
{
    if (entry->type == ENTRY_CONNECTION)
        buf_append_string(out, "connect");
    else if (entry->type == ENTRY_DNS_QUERY)
        buf_printf(out, "dns %.*s", SLICE_ARG(entry->dns_type));
    else
        buf_append(out, entry->method);
    buf_append_byte(out, ' ');
    buf_append(out, entry->dns_name.len ? entry->dns_name : entry->resource);
    buf_append(out, entry->path);
    if (entry->count > 1)
        buf_printf(out, " (%" PRIu64 " times%s)", entry->count,
                   entry->mixed ? ", with others" : "");
    if (entry->rule.len)
        buf_printf(out, "  %.*s", SLICE_ARG(entry->rule));
    if (entry->deny_reason.len) {
        buf_append_string(out, "  ");
        buf_append(out, entry->deny_reason);
    }
}

static void write_line(struct console *console, const struct audit_entry *entry)
{
    char time[TIMESTAMP_SIZE];
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf escaped = {0};
    bool allowed = entry->decision == ENTRY_ALLOW || entry->decision == ENTRY_APPROVAL_ALLOW;
    struct slice sandbox = entry->sandbox.len ? entry->sandbox : SLICE("-");
    buf_printf(&text, "%.19sZ  %-8s  %.*s  ", clock_format(entry->time, time),
               entry->observed ? "observed" : audit_decision_name(entry->decision),
               SLICE_ARG(sandbox));
    describe_subject(entry, &text);
    quote_for_terminal(&escaped, buf_slice(&text));
    console_put(console, allowed && !entry->observed ? STYLE_PLAIN : STYLE_BAD,
                buf_slice(&escaped));
    console_blank_line(console);
}

/* The daemon writes records as ASCII with every control character escaped. */
static void write_record(struct console *console, const struct audit_entry *entry)
{
    buf_append(&console->out, entry->line);
    console_blank_line(console);
}

static bool is_output_closed(int wait_ms)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, wait_ms) > 0 && output.revents & (POLLERR | POLLHUP);
}

static bool relay(struct invocation *call, struct audit_reader *reader, struct error *err)
{
    struct console *console = call->console;
    bool json = invocation_has(call, "json");
    for (;;) {
        const struct audit_entry *entry = audit_reader_next(reader);
        if (entry)
            (json ? write_record : write_line)(console, entry);
        if (entry && buf_len(&console->out) < BATCH_BYTES)
            continue;
        if (!console_flush(console, err))
            return is_output_closed(0);
        if (!entry && is_output_closed(PAUSE_MS))
            return true;
    }
}

/* Asking for one row of its log is how a mistyped name gets the same error as without --follow. */
static bool check_sandbox(struct invocation *call, struct error *err)
{
    json_auto_t *request = xcheck(json_copy(call->request));
    json_object_set_new(request, "limit", json_integer(1));
    json_auto_t *answer = client_call(call, "log", request, err);
    return answer != NULL;
}

bool follow_run(struct invocation *call, struct error *err)
{
    if (json_object_get(call->request, "limit"))
        return FAIL(err, ERROR_INVALID,
                    "--follow shows only new decisions, so --limit does not apply; leave one out");
    AUTO_FREE char *home = home_locate(invocation_text(call, "home"), err);
    if (!home)
        return false;
    if (home_holder(home) != HOME_DAEMON)
        return FAIL(err, ERROR_UNAVAILABLE,
                    "no daemon runs in %s, so there is nothing to follow; start proxyd, or leave "
                    "out --follow to see what it decided before",
                    home);
    AUTO_FREE char *folder = home_path(home, HOME_AUDIT);
    const struct audit_filter filter = {
        .sandbox = json_string_value(json_object_get(call->request, "sandbox")),
        .types =
            FILTER_BIT(ENTRY_CONNECTION) | FILTER_BIT(ENTRY_REQUEST) | FILTER_BIT(ENTRY_DNS_QUERY),
    };
    if (filter.sandbox && !check_sandbox(call, err))
        return false;
    AUTO_IDENTITY struct own_identity own = {0};
    if (!owner_become(home, &own, err))
        return false;
    const struct audit_reader_options options = {.path = folder,
                                                 .filter = &filter,
                                                 .follow = true,
                                                 .on_damage = note_damage,
                                                 .context = call->console};
    struct audit_reader *reader = audit_reader_open(&options, err);
    if (!reader)
        return false;
    (void)signal(SIGINT, on_interrupt);
    (void)signal(SIGTERM, on_interrupt);
    console_note(call->console, "Following new decisions; press Ctrl-C to stop");
    bool ok = relay(call, reader, err);
    audit_reader_close(reader);
    return ok;
}
