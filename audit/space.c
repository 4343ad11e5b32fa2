#include "audit/space.h"

#include <sys/statvfs.h>

/* So that a small reserve, or none, does not put off the warning. */
#define LEAST_MARGIN (256 * MIB)

static uint64_t within_tenth(uint64_t amount, uint64_t size)
{
    return amount < size / 10 ? amount : size / 10;
}

bool audit_space_read(const char *folder, uint64_t reserve, struct audit_space *space)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return false;
    uint64_t size = (uint64_t)disk.f_blocks * disk.f_frsize;

    *space = (struct audit_space){
        .free = (uint64_t)disk.f_bavail * disk.f_frsize,
        .reserve = within_tenth(reserve, size),
        .low = 2 * within_tenth(reserve > LEAST_MARGIN ? reserve : LEAST_MARGIN, size),
    };
    return true;
}
