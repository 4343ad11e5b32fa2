/* Records for other programs: JSON lines and CSV. */
#include "audit/line.h"
#include "common/clock.h"
#include "common/quote.h"
#include "common/text.h"
#include "policyctl/audit_query.h"

static size_t printable_length(struct slice text)
{
    size_t length = 0;
    while (length < text.len && (uint8_t)(text.ptr[length] - ' ') <= '~' - ' ')
        length++;
    return length;
}

/* Postern writes printable ASCII, and a line that another tool has rewritten is brought back to it.
 * In valid JSON a control byte is white space between values, and any other byte is in a string. */
void query_json_row(struct console *console, const struct audit_entry *entry)
{
    struct slice rest = entry->line;
    while (rest.len) {
        size_t length = printable_length(rest);
        if (length) {
            buf_append(&console->out, slice_head(rest, length));
        } else if ((uint8_t)rest.ptr[0] < ' ') {
            rest = slice_trim(rest);
        } else {
            length = text_utf8_length(rest);
            line_escape(&console->out, slice_head(rest, length));
        }
        rest = slice_skip(rest, length);
    }
    buf_append_byte(&console->out, '\n');
}

/* Writes either the titles or the cells, so that one list of columns serves both. */
struct csv_row {
    struct buf *out;
    bool is_titles;
    size_t cells;
};

/* Where semicolons separate cells, a spreadsheet may start a new one after any of them. */
static void append_defused(struct buf *out, struct slice text)
{
    bool may_start_cell = true;
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.ptr[i];
        if (may_start_cell && slice_has(SLICE("=+-@"), byte))
            buf_append_byte(out, '\'');
        if (byte == '"')
            buf_append_byte(out, '"');
        buf_append_byte(out, byte);
        may_start_cell = byte == ';' || (may_start_cell && (byte == ' ' || byte == '"'));
    }
}

static void add_text(struct csv_row *row, const char *title, struct slice text)
{
    AUTO_BUF struct buf escaped = {0};
    if (row->is_titles)
        text = slice_of(title);
    if (printable_length(text) < text.len) {
        quote_for_terminal(&escaped, text);
        text = buf_slice(&escaped);
    }
    const char *quote =
        slice_has(text, ',') || slice_has(text, '"') || slice_has(text, ';') ? "\"" : "";
    buf_append_string(row->out, row->cells++ ? "," : "");
    buf_append_string(row->out, quote);
    append_defused(row->out, text);
    buf_append_string(row->out, quote);
}

static void add_number(struct csv_row *row, const char *title, bool applies, uint64_t number)
{
    add_text(row, title, SLICE(""));
    if (applies && !row->is_titles)
        buf_append_uint(row->out, number);
}

static void add_secrets(struct csv_row *row, const char *title, const struct audit_entry *entry,
                        bool injected)
{
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < entry->credential_count; i++) {
        if (entry->credentials[i].injected == injected) {
            buf_append_string(&names, buf_len(&names) ? " " : "");
            buf_append(&names, entry->credentials[i].name);
        }
    }
    add_text(row, title, buf_slice(&names));
}

static void add_columns(struct csv_row *row, const struct audit_entry *entry)
{
    char time[TIMESTAMP_SIZE];
    bool is_result = entry->type == ENTRY_CONNECTION_RESULT || entry->type == ENTRY_REQUEST_RESULT;
    add_text(row, "timestamp", slice_of(clock_format(entry->time, time)));
    add_text(row, "hostname", entry->hostname);
    add_text(row, "sandbox", entry->sandbox);
    add_text(row, "type", query_type_of(entry));
    add_text(row, "decision", slice_of(query_decision_of(entry)));
    add_text(row, "resource", entry->resource);
    add_text(row, "address", entry->address);
    add_text(row, "method", entry->method);
    add_text(row, "path", entry->path);
    add_text(row, "rule", entry->rule);
    add_text(row, "deny_kind", entry->deny_kind);
    add_text(row, "deny_reason", entry->deny_reason);
    add_secrets(row, "secrets_injected", entry, true);
    add_secrets(row, "secrets_withheld", entry, false);
    add_number(row, "count", entry->decision || entry->lost,
               entry->lost ? entry->lost : entry->count);
    add_number(row, "status", entry->status, entry->status);
    add_number(row, "bytes_sent", is_result, entry->bytes_sent);
    add_number(row, "bytes_received", is_result, entry->bytes_received);
    add_number(row, "duration_ms", is_result, entry->duration_ms);
    add_text(row, "error", entry->error);
    add_text(row, "event", entry->operation.len ? entry->operation : entry->event);
    add_text(row, "subject", entry->subject.len ? entry->subject : entry->dns_name);
    add_text(row, "connection_id", entry->connection_id);
    add_text(row, "audit_event_id", entry->event_id);
    buf_append(row->out, SLICE("\r\n"));
}

void query_csv_titles(struct console *console)
{
    add_columns(&(struct csv_row){&console->out, true}, &(struct audit_entry){0});
}

void query_csv_row(struct console *console, const struct audit_entry *entry)
{
    add_columns(&(struct csv_row){&console->out, false}, entry);
}
