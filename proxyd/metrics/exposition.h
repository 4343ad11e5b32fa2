/* A report in Prometheus's text format. Every label's values are fixed in the code. */
#pragma once

#include "proxyd/metrics/report.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Returns the HTTP status. */
unsigned exposition_write(const struct report *report, struct buf *out);
