/* How much memory and disk memspy can take before the kernel has to kill something. */
#pragma once

#include <stdint.h>

struct ms_headroom {
    uint64_t bytes;
    const char *bound; /* "on this machine" or "under the cgroup's limit" */
};

struct ms_headroom ms_memory_headroom(void);
/* The least that the cgroup @path under @mount and its ancestors have left, or UINT64_MAX. */
uint64_t ms_cgroup_headroom(const char *mount, const char *path);
/* 0 unless @folder is writable and on a disk. */
uint64_t ms_disk_headroom(const char *folder);
/* If the kernel has to kill something all the same, it is then memspy. */
void ms_volunteer_for_oom_kill(void);
