/* How much each allocator has in use, by its own records. Nothing here stops the target. */
#pragma once

#include "memspy/alloc/libc.h"
#include "memspy/alloc/pools.h"
#include "memspy/memory/events.h"

/* Less than this is no reason to give a bucket more samples. */
#define MS_GROWTH_MIN (32 << 10)

/* Where a process's allocators are, and which of their buckets have been filling. */
struct ms_allocator_info {
    bool is_done;
    struct ms_libc libc;
    struct ms_pools pools;
    uint64_t growth[MS_BUCKET_COUNT];
    bool is_ending;
};

#define MS_RECENT_READINGS 3

/* A zeroed one with its process and runtime is ready. */
struct ms_allocator_stats {
    struct ms_process process;
    struct ms_runtime runtime;
    struct ms_maps maps; /* as of the last reading */
    struct ms_allocator_info allocators;
    unsigned readings;
    unsigned torn_heaps; /* in a row */
    struct ms_levels recent[MS_RECENT_READINGS];
    struct ms_levels baseline;
    struct ms_levels next_baseline;
    uint64_t baseline_due;
};

/* Fills all of @ret but its process. False once the program is ending. */
bool ms_allocator_stats_read(struct ms_allocator_stats *stats, struct ms_stats_sample *ret);
void ms_allocator_stats_close(struct ms_allocator_stats *stats);
