#include "policyctl/report/markup.h"

#include "common/quote.h"
#include "common/text.h"
#include "policyctl/report/wording.h"

#define NAME_SIZE 320 /* any valid host and port fits */

void markup_text(struct buf *out, struct slice text)
{
    AUTO_BUF struct buf visible = {0};
    quote_for_terminal(&visible, text);
    struct slice rest = buf_slice(&visible);
    buf_append_string(out, "<bdo dir=\"ltr\">");
    for (size_t i = 0; i < rest.len; i++) {
        if (slice_has(SLICE("<>&\"'"), rest.ptr[i]))
            buf_printf(out, "&#%d;", rest.ptr[i]);
        else
            buf_append_byte(out, rest.ptr[i]);
    }
    buf_append_string(out, "</bdo>");
    out->failed |= visible.failed;
}

void markup_name(struct buf *out, const char *class, struct slice text, const char *absent)
{
    char cut[NAME_SIZE];
    buf_printf(out, "<span class=\"%s\">", class);
    markup_text(out, slice_of(text.len ? text_escape(text, cut, sizeof cut) : absent));
    buf_append_string(out, "</span>");
}

void markup_table_start(struct buf *out, const char *title, unsigned mask)
{
    buf_printf(out, "<table><thead><tr><th>%s</th>", title);
    for (unsigned figure = 0; figure < FIGURE_COUNT; figure++) {
        if (mask & FIGURE_BIT(figure))
            buf_printf(out, "<th class=\"figure\">%s</th>", figure_wordings[figure].title);
    }
    buf_append_string(out, "</tr></thead><tbody>\n");
}

void markup_table_end(struct buf *out)
{
    buf_append_string(out, "</tbody></table>\n");
}

void markup_row_start(struct buf *out)
{
    buf_append_string(out, "<tr><td>");
}

void markup_row_end(struct buf *out, const struct figures *figures, unsigned mask)
{
    buf_append_string(out, "</td>");
    for (unsigned figure = 0; figure < FIGURE_COUNT; figure++) {
        if (mask & FIGURE_BIT(figure))
            buf_printf(out, "<td class=\"figure%s\" data-title=\"%s\">%s</td>",
                       figures->of[figure] ? "" : " zero", figure_wordings[figure].title,
                       FIGURE_TEXT(figures, figure));
    }
    buf_append_string(out, "</tr>\n");
}

void markup_others(struct buf *out, const struct ranking *ranking, size_t shown,
                   struct figures rest, unsigned mask)
{
    for (size_t i = shown; i < ranking->count; i++)
        figures_add(&rest, &ranking->rows[i]->figures);
    if (!figures_weight(&rest, mask))
        return;
    markup_row_start(out);
    buf_append_string(out, "<span class=\"quiet\">(others)</span>");
    markup_row_end(out, &rest, mask);
}

void markup_empty(struct buf *out, const char *sentence)
{
    buf_printf(out, "<p class=\"empty\">%s</p>\n", sentence);
}
