/*
 * Reads how many bytes each allocator has in use, from the allocator's own records, and follows
 * their growth. Nothing here stops the target. stats_thread.c calls it.
 */
#pragma once

#include "memspy/alloc/libc.h"
#include "memspy/alloc/pools.h"
#include "memspy/memory/events.h"

/*
 * In bytes: a bucket that has grown by less gets no extra samples. If smaller, noise draws samples
 * away from a leak. If larger, a slow leak is favoured later.
 */
#define MS_GROWTH_MIN (32 << 10)

/* Where a process's allocators are, and which of their buckets have been filling. */
struct ms_allocator_info {
    bool has_searched; /* the first search for the allocators has been made */
    struct ms_libc libc;
    struct ms_pools pools;
    uint64_t growth[MS_BUCKET_COUNT]; /* in bytes, above the baseline */
    bool is_ending;                   /* the program is shutting down, or has been replaced */
};

/*
 * A bucket's level is the least of this many readings. With fewer, a spike passes for growth. With
 * more, growth shows later.
 */
#define MS_RECENT_READINGS 3

/* The state for one process. Set process and runtime, and zero the rest. */
struct ms_allocator_stats {
    struct ms_process process;
    struct ms_runtime runtime;
    struct ms_maps maps; /* as of the last reading */
    struct ms_allocator_info allocators;
    unsigned readings;
    unsigned torn_heaps; /* consecutive readings in which malloc's heaps could not be walked */
    struct ms_levels recent[MS_RECENT_READINGS];
    struct ms_levels baseline; /* each bucket's lowest level, from which growth is counted */
    struct ms_levels next_baseline;
    uint64_t baseline_due; /* when next_baseline replaces baseline */
};

/*
 * Takes a reading, and fills all of @ret but its process. Returns false, with nothing to free, if
 * the program is ending or its memory map cannot be read.
 */
bool ms_allocator_stats_read(struct ms_allocator_stats *stats, struct ms_stats_sample *ret);
void ms_allocator_stats_close(struct ms_allocator_stats *stats);
