#include "policyctl/report/sections.h"

#include "policyctl/report/chart.h"
#include "policyctl/report/markup.h"
#include "policyctl/report/remedy.h"
#include "policyctl/report/wording.h"

/* How many rows each list shows before "(others)". */
enum {
    TOP_DESTINATIONS = 10,
    TOP_DENIALS = 20,
    TOP_SECRETS = 50,
    TOP_SANDBOXES = 50,
    TOP_WITHIN = 8, /* one secret or sandbox */
};

#define REFUSALS (FIGURE_BIT(FIGURE_DENIALS) | FIGURE_BIT(FIGURE_OBSERVED))
#define USES (FIGURE_BIT(FIGURE_INJECTED) | FIGURE_BIT(FIGURE_NOT_INJECTED))
#define ATTEMPTS (FIGURE_BIT(FIGURE_CONNECTIONS) | FIGURE_BIT(FIGURE_REQUESTS) | REFUSALS)
#define TRAFFIC                                                                                    \
    (ATTEMPTS | FIGURE_BIT(FIGURE_FAILED) | FIGURE_BIT(FIGURE_BYTES_SENT) |                        \
     FIGURE_BIT(FIGURE_BYTES_RECEIVED))

/* Observe mode and failures get a column only where there were any. */
static unsigned columns_for(const struct summary *summary, unsigned mask)
{
    if (!summary->totals.of[FIGURE_FAILED])
        mask &= ~FIGURE_BIT(FIGURE_FAILED);
    return summary->totals.of[FIGURE_OBSERVED] ? mask : mask & ~FIGURE_BIT(FIGURE_OBSERVED);
}

void section_decisions(struct buf *out, const struct summary *summary)
{
    if (summary->timeline.width)
        chart_append(out, &summary->timeline);
    else
        markup_empty(out, "No decision was recorded.");
}

static void append_top(struct buf *out, const struct ledger *hosts, enum figure figure,
                       const char *title)
{
    const unsigned mask = FIGURE_BIT(figure);
    AUTO_RANKING struct ranking ranking = ledger_rank(hosts, mask, NULL);
    markup_table_start(out, title, mask);
    for (size_t i = 0; i < min_size(ranking.count, TOP_DESTINATIONS); i++) {
        const struct ledger_row *row = ranking.rows[i];
        markup_row_start(out);
        markup_name(out, "name", row->key.parts[0], "(no host)");
        buf_printf(out,
                   "<svg class=\"share\" aria-hidden=\"true\">"
                   "<rect class=\"allowed\" height=\"100%%\" width=\"%.1f%%\"/></svg>",
                   100.0 * (double)row->figures.of[figure] /
                       (double)ranking.rows[0]->figures.of[figure]);
        markup_row_end(out, &row->figures, mask);
    }
    markup_others(out, &ranking, TOP_DESTINATIONS, hosts->others, mask);
    if (!ranking.count && !hosts->others.of[figure])
        buf_printf(out, "<tr><td class=\"quiet\" colspan=\"2\">%s</td></tr>",
                   hosts->others.unknown & mask ? "Left out by the filters" : "None recorded");
    markup_table_end(out);
}

void section_destinations(struct buf *out, const struct summary *summary)
{
    buf_append_string(out, "<div class=\"pair\">");
    append_top(out, &summary->ledgers[BY_HOST], FIGURE_CONNECTIONS, "By connections");
    append_top(out, &summary->ledgers[BY_HOST], FIGURE_BYTES_SENT, "By data sent");
    buf_append_string(out, "</div>\n");
}

/* " · LABEL text", if there is any text. */
static void append_detail(struct buf *out, const char *label, struct slice text)
{
    if (!text.len)
        return;
    buf_printf(out, " &middot; %s", label);
    markup_name(out, "detail", text, "");
}

static void append_denial(struct buf *out, const struct ledger_row *row)
{
    const struct slice *parts = row->key.parts;
    AUTO_BUF struct buf command = {0};
    markup_name(out, "name strong", parts[DENIAL_RESOURCE], "(no host)");
    if (parts[DENIAL_METHOD].len) {
        buf_append_string(out, " &nbsp;");
        markup_name(out, "name", parts[DENIAL_METHOD], "");
        buf_append_byte(out, ' ');
        markup_name(out, "name", parts[DENIAL_PATH], "");
    }
    buf_append_string(out, "<p class=\"about\">");
    markup_name(out, "reason", parts[DENIAL_REASON], "no reason given");
    append_detail(out, "rule ", parts[DENIAL_RULE]);
    append_detail(out, "sandbox ", parts[DENIAL_SANDBOX]);
    buf_printf(out, " &middot; last %s</p>", TIME_TEXT(row->last, TIME_BRIEF));
    remedy_append(&command, &row->key);
    if (buf_len(&command)) {
        buf_append_string(out, "<code class=\"mend\">");
        markup_text(out, buf_slice(&command));
        buf_append_string(out, "</code>");
    }
}

void section_denials(struct buf *out, const struct summary *summary)
{
    const struct ledger *denials = &summary->ledgers[BY_DENIAL];
    const unsigned columns = columns_for(summary, REFUSALS);
    if (!figures_weight(&summary->totals, REFUSALS)) {
        markup_empty(out, summary->totals.unknown & FIGURE_BIT(FIGURE_DENIALS)
                              ? "The filters leave denials out."
                              : "Nothing was denied.");
        return;
    }
    AUTO_RANKING struct ranking ranking = ledger_rank(denials, REFUSALS, NULL);
    buf_append_string(out, "<p class=\"lead\">Run an <code>allow</code> command only if that "
                           "traffic is wanted. A <code>check</code> command changes nothing: it "
                           "explains the decision under today's policy.</p>\n");
    markup_table_start(out, "Destination, reason and mend", columns);
    for (size_t i = 0; i < min_size(ranking.count, TOP_DENIALS); i++) {
        markup_row_start(out);
        append_denial(out, ranking.rows[i]);
        markup_row_end(out, &ranking.rows[i]->figures, columns);
    }
    markup_others(out, &ranking, TOP_DENIALS, denials->others, columns);
    markup_table_end(out);
}

/* A table for each row of `groups`: the row itself, and under it its own rows of `members`. */
struct breakdown {
    enum summary_ledger groups, members;
    const char *title, *unnamed;
    unsigned columns;
    size_t limit;
    void (*describe)(struct buf *out, const struct ledger_row *member);
};

/* Folding may have moved some of a group's figures out of its members' rows. */
static struct figures unlisted(const struct ledger_row *group, const struct ranking *members,
                               size_t shown)
{
    struct figures rest = group->figures;
    for (size_t i = 0; i < shown; i++) {
        for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
            uint64_t listed = members->rows[i]->figures.of[figure];
            rest.of[figure] -= listed < rest.of[figure] ? listed : rest.of[figure];
        }
    }
    return rest;
}

/* One large upload matters more than the last of the busy destinations. */
static void promote_largest_sender(struct ranking *members, size_t shown)
{
    size_t largest = 0;
    for (size_t i = 1; i < members->count; i++) {
        if (members->rows[i]->figures.of[FIGURE_BYTES_SENT] >
            members->rows[largest]->figures.of[FIGURE_BYTES_SENT])
            largest = i;
    }
    if (shown && largest >= shown)
        members->rows[shown - 1] = members->rows[largest];
}

static void append_group(struct buf *out, const struct summary *summary,
                         const struct breakdown *breakdown, const struct ledger_row *group)
{
    const unsigned columns = breakdown->columns;
    const unsigned order = columns & ATTEMPTS ? ATTEMPTS : columns;
    AUTO_RANKING struct ranking members =
        ledger_rank(&summary->ledgers[breakdown->members], order, &group->key.parts[0]);
    size_t shown = min_size(members.count, TOP_WITHIN);
    promote_largest_sender(&members, shown);
    buf_append_string(out, "<tr class=\"group\"><td>");
    markup_name(out, "strong", group->key.parts[0], breakdown->unnamed);
    buf_printf(out, " <span class=\"quiet\">last %s</span>", TIME_TEXT(group->last, TIME_BRIEF));
    markup_row_end(out, &group->figures, columns);
    for (size_t i = 0; i < shown; i++) {
        markup_row_start(out);
        breakdown->describe(out, members.rows[i]);
        markup_row_end(out, &members.rows[i]->figures, columns);
    }
    markup_others(out, &(struct ranking){0}, 0, unlisted(group, &members, shown), columns);
}

static void append_breakdown(struct buf *out, const struct summary *summary,
                             const struct breakdown *breakdown)
{
    const struct ledger *groups = &summary->ledgers[breakdown->groups];
    AUTO_RANKING struct ranking ranking = ledger_rank(groups, breakdown->columns, NULL);
    buf_append_string(out, "<div class=\"breakdown\">");
    markup_table_start(out, breakdown->title, breakdown->columns);
    for (size_t i = 0; i < min_size(ranking.count, breakdown->limit); i++) {
        append_group(out, summary, breakdown, ranking.rows[i]);
        buf_append_string(out, "</tbody><tbody>");
    }
    markup_others(out, &ranking, breakdown->limit, groups->others, breakdown->columns);
    markup_table_end(out);
    buf_append_string(out, "</div>\n");
}

static void describe_destination(struct buf *out, const struct ledger_row *member)
{
    markup_name(out, "name", member->key.parts[1], "(no host)");
}

static void describe_use(struct buf *out, const struct ledger_row *member)
{
    describe_destination(out, member);
    buf_append_string(out, "<span class=\"quiet\">");
    append_detail(out, "sandbox ", member->key.parts[2]);
    buf_append_string(out, "</span>");
    if (member->key.parts[3].len) {
        buf_append_string(out, "<p class=\"about\">");
        markup_name(out, "reason", member->key.parts[3], "");
        buf_append_string(out, "</p>");
    }
}

void section_secrets(struct buf *out, const struct summary *summary)
{
    const struct breakdown uses = {BY_SECRET,   BY_SECRET_USE, "Secret, and where it went",
                                   "(unknown)", USES,          TOP_SECRETS,
                                   describe_use};
    if (figures_weight(&summary->totals, USES))
        append_breakdown(out, summary, &uses);
    else
        markup_empty(out, "No request used a secret.");
    if (!summary->totals.of[FIGURE_SCRUBBED])
        return;
    buf_append_string(out, "<h3>Secrets that a server sent back</h3><p class=\"lead\">Each was "
                           "masked before the sandbox saw the response.</p>");
    append_top(out, &summary->ledgers[BY_HOST], FIGURE_SCRUBBED, "Destination");
}

void section_sandboxes(struct buf *out, const struct summary *summary)
{
    const struct breakdown traffic = {
        .groups = BY_SANDBOX,
        .members = BY_SANDBOX_HOST,
        .title = "Sandbox, and its destinations",
        .unnamed = "(unidentified)",
        .columns = columns_for(summary, TRAFFIC),
        .limit = TOP_SANDBOXES,
        .describe = describe_destination,
    };
    if (figures_weight(&summary->totals, TRAFFIC))
        append_breakdown(out, summary, &traffic);
    else
        markup_empty(out, "No sandbox made a connection.");
}

void section_changes(struct buf *out, const struct summary *summary)
{
    if (!summary->changes) {
        markup_empty(out, "No change is among these records.");
        return;
    }
    if (summary->changes > SUMMARY_CHANGE_LIMIT)
        buf_printf(out,
                   "<p class=\"lead\">The latest %d of %s. For all, run "
                   "<code>policyctl audit query --type change</code>.</p>",
                   SUMMARY_CHANGE_LIMIT, COUNT_TEXT(summary->changes));
    buf_append_string(out, "<table class=\"changes\"><thead><tr><th>Time (UTC)</th><th>Change</th>"
                           "<th>Subject</th><th>Node</th></tr></thead><tbody>\n");
    for (size_t i = 0; i < min_size(summary->changes, SUMMARY_CHANGE_LIMIT); i++) {
        const struct summary_change *change = &summary->latest_changes[i];
        const char *const cells[] = {change->operation, change->subject, change->node};
        buf_printf(out, "<tr><td>%s</td>", TIME_TEXT(change->time, TIME_BRIEF));
        for (size_t cell = 0; cell < COUNT_OF(cells); cell++) {
            buf_append_string(out, "<td>");
            markup_name(out, "name", slice_of(cells[cell]), "");
            buf_append_string(out, "</td>");
        }
        buf_append_string(out, "</tr>\n");
    }
    markup_table_end(out);
}
