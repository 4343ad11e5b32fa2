#include "policyctl/report/page.h"

#include <openssl/sha.h>

#include "common/base64.h"
#include "common/json.h"
#include "policyctl/report/markup.h"
#include "policyctl/report/sections.h"
#include "policyctl/report/wording.h"

#define NAMED_NODES 20

/* page.css, which the build turns into bytes. */
static const char style[] = {
#include "page.css.inc"
};

static const struct {
    const char *id, *title;
    void (*append)(struct buf *out, const struct summary *summary);
} sections[] = {
    {"decisions", "Decisions over time", section_decisions},
    {"destinations", "Top destinations", section_destinations},
    {"denials", "Denials", section_denials},
    {"secrets", "Secrets", section_secrets},
    {"sandboxes", "Sandboxes", section_sandboxes},
    {"changes", "Policy changes", section_changes},
};

/* The policy admits this one style sheet, by its hash, and nothing else. */
static void append_head(struct buf *out)
{
    unsigned char hash[SHA256_DIGEST_LENGTH] = {0};
    out->failed |= !SHA256((const unsigned char *)style, sizeof style, hash);
    buf_append_string(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
                           "'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-");
    base64_encode(out, (struct slice){(const char *)hash, sizeof hash});
    buf_append_string(out, "'\">\n<meta name=\"viewport\" content=\"width=device-width, "
                           "initial-scale=1\">\n<title>Network activity report</title>\n<style>");
    buf_append(out, (struct slice){style, sizeof style});
    buf_append_string(out, "</style></head>\n");
}

static void append_nodes(struct buf *out, const struct ledger *ledger)
{
    AUTO_RANKING struct ranking nodes = ledger_rank(ledger, 0, NULL);
    buf_printf(out, "<div><dt>%s</dt><dd>", nodes.count == 1 ? "Node" : "Nodes");
    for (size_t i = 0; i < min_size(nodes.count, NAMED_NODES); i++) {
        buf_append_string(out, i ? ", " : "");
        markup_name(out, "name", nodes.rows[i]->key.parts[0], "(unnamed)");
    }
    if (nodes.count > NAMED_NODES)
        buf_printf(out, " and %s more", COUNT_TEXT(nodes.count - NAMED_NODES));
    buf_append_string(out, "</dd></div>\n");
}

static void append_header(struct buf *out, const struct page *page)
{
    const struct summary *summary = page->summary;
    buf_append_string(out, "<header><p class=\"brand\">Postern audit trail</p>"
                           "<h1>Network activity report</h1><dl class=\"facts\">\n");
    if (summary->records) {
        buf_printf(out, "<div><dt>Period</dt><dd>%s to %s UTC</dd></div>\n",
                   TIME_TEXT(summary->first, TIME_FULL), TIME_TEXT(summary->last, TIME_FULL));
        append_nodes(out, &summary->ledgers[BY_NODE]);
    }
    buf_append_string(out, "<div><dt>Filters</dt><dd>");
    markup_text(out, page->filters.len ? page->filters : SLICE("None"));
    buf_append_string(out, "</dd></div></dl></header>\n");
}

static void append_headlines(struct buf *out, const struct figures *totals)
{
    static const struct {
        enum figure figure;
        const char *title;
    } headlines[] = {
        {FIGURE_CONNECTIONS, "Connections"},
        {FIGURE_REQUESTS, "Inspected requests"},
        {FIGURE_DENIALS, "Denied"},
        {FIGURE_BYTES_SENT, "Data sent"},
        {FIGURE_BYTES_RECEIVED, "Data received"},
        {FIGURE_INJECTED, "Uses of secrets"},
    };
    buf_append_string(out, "<dl class=\"headlines\">\n");
    for (size_t i = 0; i < COUNT_OF(headlines); i++) {
        enum figure figure = headlines[i].figure;
        buf_printf(out, "<div><dt>%s</dt><dd id=\"total-%s\">%s</dd></div>\n", headlines[i].title,
                   figure_wordings[figure].key, FIGURE_TEXT(totals, figure));
    }
    buf_append_string(out, "</dl>\n");
}

static void append_caveats(struct buf *out, const struct page *page)
{
    bool folded = false;
    for (size_t i = 0; i < SUMMARY_LEDGER_COUNT; i++)
        folded |= page->summary->ledgers[i].folded;
    json_t *caveats = wording_caveats(page->summary, page->damaged, folded);
    for (size_t i = 0; i < json_array_size(caveats); i++)
        buf_printf(out, "<p class=\"caveat\">%s</p>\n",
                   json_string_value(json_array_get(caveats, i)));
    json_decref(caveats);
}

static void append_notes(struct buf *out, const struct page *page)
{
    buf_printf(out,
               "<footer id=\"notes\"><h2>Notes</h2><ul>\n"
               "<li>This report does not check the files' seals. <code>policyctl audit verify"
               "</code> shows whether the trail is whole.</li>\n"
               "<li>Connections and requests count what was let through. Requests are seen only "
               "where traffic is inspected. &ldquo;Would deny&rdquo; is what no rule allows, but "
               "observe mode let through.</li>\n"
               "<li>Data is counted when a connection ends, and every five minutes until then. "
               "&ldquo;Sent&rdquo; is what left a sandbox.</li>\n"
               "</ul><p>Records read: %s. Made on %s UTC by Postern " POSTERN_VERSION
               ".</p></footer>\n",
               COUNT_TEXT(page->summary->records), TIME_TEXT(page->now, TIME_FULL));
}

static void append_sections(struct buf *out, const struct summary *summary)
{
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        buf_printf(out, "<section id=\"%s\"><h2>%s</h2>\n", sections[i].id, sections[i].title);
        sections[i].append(out, summary);
        buf_append_string(out, "</section>\n");
    }
}

void page_append(struct buf *out, const struct page *page)
{
    append_head(out);
    buf_append_string(out, "<body>");
    append_header(out, page);
    buf_append_string(out, "<main>");
    append_caveats(out, page);
    if (page->summary->records) {
        append_headlines(out, &page->summary->totals);
        append_sections(out, page->summary);
    } else {
        markup_empty(out, page->filters.len
                              ? "No record matches these filters. Try a longer period, or fewer."
                              : "Nothing is recorded yet. Activity appears here once a sandbox "
                                "has used the proxy.");
    }
    buf_append_string(out, "</main>");
    append_notes(out, page);
    buf_append_string(out, "</body></html>\n");
}
