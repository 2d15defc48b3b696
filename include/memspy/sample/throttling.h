/* Counts how often the target's cgroup reaches its CPU limit, for sampler.c. */
#pragma once

#include "memspy/sample/stats.h"
#include "memspy/target/cgroup.h"

/* A zeroed one is ready. */
struct ms_throttling {
    char *folder; /* of the cgroup that has the limit, or NULL */
    struct ms_cgroup_throttling last;
    uint64_t next_search;
    uint64_t next_reading;
};

/* Adds to @stats what has happened since the last reading, if another is due. */
void ms_throttling_update(struct ms_throttling *throttling, pid_t pid, struct ms_stats *stats);
/* Takes a last reading, and zeroes @throttling. */
void ms_throttling_finish(struct ms_throttling *throttling, struct ms_stats *stats);
