/* Figures and times as people read them. Each result lives until the end of the enclosing block. */
#pragma once

#include "audit/summary.h"

#define WORDING_SIZE 48

struct figure_wording {
    const char *key, *title, *heading; /* in JSON, on the page, and in a terminal */
    bool is_bytes;
};

extern const struct figure_wording figure_wordings[FIGURE_COUNT];

char *wording_count(uint64_t count, char out[WORDING_SIZE]);
char *wording_figure(const struct figures *figures, enum figure figure, char out[WORDING_SIZE]);

enum time_style {
    TIME_CLOCK,   /* 14:05 */
    TIME_SECONDS, /* 14:05:30 */
    TIME_DAY,     /* 8 Oct */
    TIME_DATE,    /* 8 Oct 2026 */
    TIME_BRIEF,   /* 8 Oct 14:05 */
    TIME_FULL,    /* 8 Oct 2026, 14:05 */
};

char *wording_time(int64_t time, enum time_style style, char out[WORDING_SIZE]);

/* "hour" or "30 minutes". */
char *wording_span(int64_t span, char out[WORDING_SIZE]);

#define COUNT_TEXT(count) wording_count(count, (char[WORDING_SIZE]){0})
#define FIGURE_TEXT(figures, figure) wording_figure(figures, figure, (char[WORDING_SIZE]){0})
#define TIME_TEXT(time, style) wording_time(time, style, (char[WORDING_SIZE]){0})
#define SPAN_TEXT(span) wording_span(span, (char[WORDING_SIZE]){0})

/* Sentences on what the figures leave out, as a list of strings. */
struct json_t *wording_caveats(const struct summary *summary, uint64_t damaged, bool folded);
