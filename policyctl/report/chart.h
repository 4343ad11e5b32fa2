/* Decisions over time, as stacked bars in SVG. */
#pragma once

#include "audit/summary_timeline.h"
#include "common/buf.h"

/* The timeline must not be empty. */
void chart_append(struct buf *out, const struct timeline *timeline);
