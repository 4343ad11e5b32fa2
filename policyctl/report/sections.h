/* The bodies of the page's sections. */
#pragma once

#include "audit/summary.h"

void section_decisions(struct buf *out, const struct summary *summary);
void section_destinations(struct buf *out, const struct summary *summary);
void section_denials(struct buf *out, const struct summary *summary);
void section_secrets(struct buf *out, const struct summary *summary);
void section_changes(struct buf *out, const struct summary *summary);
void section_sandboxes(struct buf *out, const struct summary *summary);
