#include "audit/fold.h"

#include "audit/line.h"

void audit_record_fold(struct audit_batch *batch, struct audit_batch *first, uint64_t count,
                       bool mixed)
{
    const struct slice end = SLICE("}\n");
    struct slice line = buf_slice(&first->lines);
    struct buf *out = &batch->lines;
    batch->count++;
    if (first->lines.failed) {
        out->failed = true; /* so the flush reports it as lost */
    } else {
        buf_append(out, slice_head(line, line.len - end.len));
        line_number(out, MEMBER("count"), count);
        if (mixed)
            buf_append(out, SLICE(MEMBER("mixed") "true"));
        buf_append(out, end);
    }
    audit_batch_free(first);
}
