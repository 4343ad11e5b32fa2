#include "policyctl/report/gather.h"

#include "common/alloc.h"
#include "common/json.h"

enum {
    MOST_OPEN_CONNECTIONS = 50000,
    MOST_PRUNED_NODES = 1000,
};

#define RESULTS                                                                                    \
    (FIGURE_BIT(FIGURE_FAILED) | FIGURE_BIT(FIGURE_BYTES_SENT) |                                   \
     FIGURE_BIT(FIGURE_BYTES_RECEIVED) | FIGURE_BIT(FIGURE_SCRUBBED))
#define NOT_REQUESTS (FIGURE_BIT(FIGURE_CONNECTIONS) | FIGURE_BIT(FIGURE_DNS_QUERIES))
#define REFUSING (FILTER_BIT(ENTRY_DENY) | FILTER_BIT(ENTRY_APPROVAL_REQUIRED))

static unsigned hidden_figures(const struct audit_filter *filter)
{
    unsigned hidden = filter->secret ? RESULTS | NOT_REQUESTS : 0;
    if (!filter->decisions && !filter->observed)
        return hidden;
    if (!(filter->decisions & FILTER_BIT(ENTRY_ALLOW)))
        hidden |= RESULTS | NOT_REQUESTS | FIGURE_BIT(FIGURE_REQUESTS);
    if (!(filter->decisions & REFUSING))
        hidden |= FIGURE_BIT(FIGURE_DENIALS) | (filter->observed ? 0 : FIGURE_BIT(FIGURE_OBSERVED));
    return hidden;
}

/* A result has no decision, so it goes with `allow` unless its connection was let through in a way
 * that was not asked for. `unwanted` holds the ids of those that are open. */
static bool is_wanted(const struct audit_filter *filter, json_t *unwanted,
                      const struct audit_entry *entry)
{
    if (audit_filter_passes(filter, entry))
        return true;
    struct audit_filter undecided = *filter;
    undecided.decisions = 0;
    undecided.observed = false;
    if (!(filter->decisions & FILTER_BIT(ENTRY_ALLOW)) || !audit_filter_passes(&undecided, entry))
        return false;
    AUTO_FREE char *id = xslicedup(slice_head(entry->connection_id, LEDGER_PART_LIMIT));
    if (entry->type == ENTRY_CONNECTION && *id &&
        (entry->observed || entry->decision == ENTRY_APPROVAL_ALLOW) &&
        json_object_size(unwanted) < MOST_OPEN_CONNECTIONS)
        json_object_set_new_nocheck(unwanted, id, json_true());
    if (entry->type != ENTRY_CONNECTION_RESULT && entry->type != ENTRY_REQUEST_RESULT)
        return false;
    bool wanted = !json_object_get(unwanted, id);
    if (entry->type == ENTRY_CONNECTION_RESULT && !slice_equal(entry->end, SLICE("open")))
        json_object_del(unwanted, id);
    return wanted;
}

static void note_pruning(json_t *nodes, const struct audit_entry *entry)
{
    if (!slice_equal(entry->operation, SLICE("audit.prune")) ||
        json_object_size(nodes) == MOST_PRUNED_NODES)
        return;
    AUTO_FREE char *node = xslicedup(slice_head(entry->hostname, LEDGER_PART_LIMIT));
    json_object_set_new_nocheck(nodes, node, json_true());
}

/* Whether the period starts before the oldest record that one of these nodes has left. */
static bool is_cut(const struct audit_input *input, json_t *nodes)
{
    for (void *each = json_object_iter(nodes); each; each = json_object_iter_next(nodes, each)) {
        const struct audit_filter filter = {.node = json_object_iter_key(each)};
        struct audit_reader *reader =
            input->filter.since ? audit_input_reread(input, &filter) : NULL;
        const struct audit_entry *oldest = reader ? audit_reader_next(reader) : NULL;
        bool cut = !oldest || input->filter.since < oldest->time;
        audit_reader_close(reader);
        if (cut)
            return true;
    }
    return false;
}

bool gather_summary(struct audit_input *input, struct summary *summary, struct error *err)
{
    json_auto_t *unwanted = xcheck(json_object()), *pruned_nodes = xcheck(json_object());
    const struct audit_filter asked = input->filter;
    /* The record of a pruning is of no sandbox or host, and may come after the period. */
    input->filter = (struct audit_filter){.node = asked.node, .since = asked.since};
    bool ok = audit_input_open(input, err);
    for (const struct audit_entry *entry; ok && (entry = audit_input_next(input));) {
        note_pruning(pruned_nodes, entry);
        if (is_wanted(&asked, unwanted, entry))
            summary_add(summary, entry);
    }
    input->filter = asked;
    summary->pruned = is_cut(input, pruned_nodes);
    summary_mark_unknown(summary, hidden_figures(&asked));
    if (ok && !summary->records)
        audit_input_note_unknown_names(input);
    return ok;
}
