#include "proxyd/metrics/process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void process_open(struct process *process)
{
    process->descriptors = opendir("/proc/self/fd");
    process->memory = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

void process_close(struct process *process)
{
    if (process->descriptors)
        closedir(process->descriptors);
    if (process->memory >= 0)
        close(process->memory);
}

static json_int_t count_descriptors(DIR *folder)
{
    /* Since Linux 6.2 the folder's size is the count, which spares a walk over them all. */
    struct stat info;
    if (fstat(dirfd(folder), &info) == 0 && info.st_size > 0)
        return info.st_size;
    json_int_t count = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    return count;
}

static void add_memory(int statm, json_t *facts)
{
    char text[128] = "";
    char *rest = NULL;
    if (pread(statm, text, sizeof text - 1, 0) <= 0)
        return;
    long page = sysconf(_SC_PAGESIZE);
    json_object_set_new(facts, "virtual_bytes", json_integer(strtoll(text, &rest, 10) * page));
    json_object_set_new(facts, "resident_bytes", json_integer(strtoll(rest, NULL, 10) * page));
}

json_t *process_describe(struct process *process)
{
    struct timespec used = {0};
    struct rlimit limit = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    getrlimit(RLIMIT_NOFILE, &limit);
    json_t *facts =
        json_pack("{sf sI}", "cpu_seconds", (double)used.tv_sec + (double)used.tv_nsec / 1e9,
                  "max_fds", (json_int_t)limit.rlim_cur);
    if (process->descriptors)
        json_object_set_new(facts, "open_fds",
                            json_integer(count_descriptors(process->descriptors)));
    if (process->memory >= 0)
        add_memory(process->memory, facts);
    return facts;
}
