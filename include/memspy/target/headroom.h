/*
 * Measures how much memory and disk memspy can take without exhausting either. heap/memory_plan.c
 * uses it to decide where a heap copy goes.
 */
#pragma once

#include <stdint.h>

struct ms_headroom {
    uint64_t bytes;
    const char *bound; /* "on this machine" or "under the cgroup's limit" */
};

struct ms_headroom ms_memory_headroom(void);
/* Returns the bytes free in @folder, or 0 unless it is writable and on a disk. */
uint64_t ms_disk_headroom(const char *folder);
/* Makes memspy the OOM killer's first choice, so that it is killed rather than the target. */
void ms_volunteer_for_oom_kill(void);
