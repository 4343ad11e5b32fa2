/* What this process uses. Its files in /proc stay open, to be read when descriptors run out. */
#pragma once

#include <dirent.h>

#include "common/json.h"

struct process {
    DIR *descriptors; /* NULL without /proc */
    int memory;       /* -1 likewise */
};

void process_open(struct process *process);
void process_close(struct process *process);

/* {"cpu_seconds", "max_fds", "open_fds"?, "resident_bytes"?, "virtual_bytes"?} */
json_t *process_describe(struct process *process);
