#include "memspy/target/headroom.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/target/cgroup.h"
#include "memspy/target/kernel_file.h"

struct ms_headroom ms_memory_headroom(void)
{
    uint64_t machine = ms_kernel_file_number("/proc", "meminfo", "MemAvailable:", 0) << 10;
    struct ms_cgroup cgroup = ms_cgroup_of(getpid());
    struct ms_cgroup_limit limit = ms_cgroup_limit(cgroup, true);
    free(cgroup.path);
    return limit.limit && limit.room < machine
               ? (struct ms_headroom){.bytes = limit.room, .bound = "under the cgroup's limit"}
               : (struct ms_headroom){.bytes = machine, .bound = "on this machine"};
}

uint64_t ms_disk_headroom(const char *folder)
{
    struct statfs info;
    if (access(folder, W_OK) < 0 || statfs(folder, &info) < 0 || info.f_type == TMPFS_MAGIC ||
        info.f_type == RAMFS_MAGIC)
        return 0;
    return info.f_bavail * (uint64_t)info.f_bsize;
}

void ms_volunteer_for_oom_kill(void)
{
    ms_autoclose int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(fd, "1000", 4);
}
