/* The audit files under a folder, for the reader. A file is one item before and after it loses its
 * .tmp. */
#pragma once

#include "audit/reader.h"
#include "common/table.h"

struct listed_file {
    struct table_entry by_path;
    int64_t start; /* of its records; for the reader to fill */
    char path[];   /* without the .tmp */
};

/* The zeroed listing is empty. */
struct listing {
    struct listed_file **files; /* in the order found, and the reader may reorder them */
    size_t count;
    struct table by_path;
    struct listed_folder *folders;
    size_t folder_count;
    int64_t scanned; /* by the wall clock */
};

/* What is read, and so what must verify: *.jsonl with any further ending, so that a file in a
 * format that cannot be read is reported, not missed. */
bool listing_is_audit_name(const char *name);

/* Appends the files under the options' path that it does not have yet. Only the first scan reports
 * what it cannot read. */
void listing_scan(struct listing *listing, const struct audit_reader_options *options);

/* Whether another scan could find more. */
bool listing_is_stale(const struct listing *listing);

/* Moves to the front the files whose names show that they hold nothing from the filter's period,
 * and returns their number. */
size_t listing_set_aside(struct listing *listing, const struct audit_filter *filter);

void listing_add(struct listing *listing, struct slice path);
void listing_free(struct listing *listing);
