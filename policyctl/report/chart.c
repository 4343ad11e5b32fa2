#include "policyctl/report/chart.h"

#include "common/clock.h"
#include "policyctl/report/wording.h"

/* Heights are pixels and widths are percentages, so the chart narrows and its text does not. */
enum {
    TOP = 12,
    PLOT_HEIGHT = 180,
    BASELINE = TOP + PLOT_HEIGHT,
    HEIGHT = BASELINE + 28,
    THINNEST_BAR = 2, /* one denial shows beside thousands of allows */
    MOST_STEPS = 4,
    MOST_TIME_LABELS = 8,
    FEWEST_SLOTS = 12,
};

static const struct {
    const char *class, *title;
} outcomes[OUTCOME_COUNT] = {
    [OUTCOME_ALLOWED] = {"allowed", "Allowed"},
    [OUTCOME_OBSERVED] = {"observed", "Would deny (observe mode)"},
    [OUTCOME_DENIED] = {"denied", "Denied"},
};

struct plot {
    const struct timeline *timeline;
    double slot; /* a bucket's width */
    double step; /* decisions between grid lines */
    int steps;
};

static struct plot plan(const struct timeline *timeline)
{
    static const double round_factors[] = {2, 2.5, 2};
    size_t slots = max_size((size_t)(timeline->last - timeline->first + 1), FEWEST_SLOTS);
    struct plot plot = {timeline, 100.0 / (double)slots, 1, 1};
    double tallest = 0;
    for (int64_t number = timeline->first; number <= timeline->last; number++) {
        double height = 0;
        for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            height += (double)timeline_bucket(timeline, number)[outcome];
        tallest = height > tallest ? height : tallest;
    }
    for (size_t i = 0; plot.step * MOST_STEPS < tallest; i++)
        plot.step *= round_factors[i % COUNT_OF(round_factors)];
    while (plot.step * plot.steps < tallest)
        plot.steps++;
    return plot;
}

static void append_grid(struct buf *out, const struct plot *plot)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P", "E"};
    for (int i = 0; i <= plot->steps; i++) {
        int y = BASELINE - i * PLOT_HEIGHT / plot->steps;
        double value = plot->step * i;
        size_t suffix = 0;
        for (; value >= 1000 && suffix + 1 < COUNT_OF(suffixes); suffix++)
            value /= 1000;
        buf_printf(out,
                   "<line x2=\"100%%\" y1=\"%d\" y2=\"%d\"/>"
                   "<text x=\"-8\" y=\"%d\" text-anchor=\"end\">%g%s</text>\n",
                   y, y, y + 4, value, suffixes[suffix]);
    }
}

static void append_bar(struct buf *out, const struct plot *plot, int64_t number)
{
    const struct timeline *timeline = plot->timeline;
    double x = plot->slot * ((double)(number - timeline->first) + 0.12), y = BASELINE;
    for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        uint64_t count = timeline_bucket(timeline, number)[outcome];
        if (!count)
            continue;
        double height = (double)count * PLOT_HEIGHT / (plot->step * plot->steps);
        height = height < THINNEST_BAR ? THINNEST_BAR : height;
        y -= height;
        buf_printf(out,
                   "<rect class=\"%s\" x=\"%.2f%%\" y=\"%.1f\" width=\"%.2f%%\" height=\"%.1f\">"
                   "<title>%s UTC. %s: %s</title></rect>\n",
                   outcomes[outcome].class, x, y, plot->slot * 0.76, height,
                   TIME_TEXT(number * timeline->width, TIME_FULL), outcomes[outcome].title,
                   COUNT_TEXT(count));
    }
}

static enum time_style label_style(int64_t time, int64_t interval)
{
    if (time % DAY == 0)
        return interval > 60 * DAY ? TIME_DATE : TIME_DAY;
    return interval < MINUTE ? TIME_SECONDS : TIME_CLOCK;
}

static void append_time_labels(struct buf *out, const struct plot *plot)
{
    const struct timeline *timeline = plot->timeline;
    int64_t every = 1;
    while (plot->slot * (double)every * MOST_TIME_LABELS < 99)
        every = timeline_wider(every * timeline->width) / timeline->width;
    int64_t first = (timeline->first + every - 1) / every * every;
    for (int64_t number = first <= timeline->last ? first : timeline->first, index = 0;
         number <= timeline->last; number += every, index++) {
        double x = plot->slot * (double)(number - timeline->first);
        int64_t time = number * timeline->width;
        buf_printf(out,
                   "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%d\" y2=\"%d\"/>"
                   "<text%s x=\"%.2f%%\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                   x, x, BASELINE, BASELINE + 5, index % 2 ? " class=\"minor\"" : "", x,
                   BASELINE + 20, TIME_TEXT(time, label_style(time, every * timeline->width)));
    }
}

static void append_legend(struct buf *out, const struct timeline *timeline)
{
    buf_append_string(out, "<ul class=\"legend\">");
    for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        uint64_t total = 0;
        for (int64_t number = timeline->first; number <= timeline->last; number++)
            total = figure_sum(total, timeline_bucket(timeline, number)[outcome]);
        buf_printf(out, "<li><i class=\"%s\"></i>%s <b>%s</b></li>", outcomes[outcome].class,
                   outcomes[outcome].title, COUNT_TEXT(total));
    }
    buf_append_string(out, "</ul>\n");
}

void chart_append(struct buf *out, const struct timeline *timeline)
{
    const struct plot plot = plan(timeline);
    append_legend(out, timeline);
    buf_printf(out,
               "<figure><p class=\"axis\">Decisions per %s</p><div class=\"plot\">"
               "<svg width=\"100%%\" height=\"%d\" role=\"img\" "
               "aria-label=\"Decisions over time, as stacked bars\">\n",
               SPAN_TEXT(timeline->width), HEIGHT);
    append_grid(out, &plot);
    for (int64_t number = timeline->first; number <= timeline->last; number++)
        append_bar(out, &plot, number);
    append_time_labels(out, &plot);
    buf_append_string(out, "</svg></div><p class=\"axis time\">Time (UTC)</p></figure>\n");
}
