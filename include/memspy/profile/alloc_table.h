/*
 * Sums the allocation samples and allocator readings of --memory, so that they stay small however
 * long the recording is. Each profile has one table. Whatever builds the profile fills it, and
 * analysis/ estimates leaks from it.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/profile/timeline.h"

/* For each age band, how many watched blocks outlived it, and how many were freed in it. */
struct ms_life_table {
    uint32_t outlived[MS_BAND_COUNT];
    uint32_t freed[MS_BAND_COUNT];
};

/* Blocks that were allocated in just the same way, and so probably share their fate. */
struct ms_alloc_table_site {
    uint32_t process;
    uint32_t stack;
    uint8_t bucket;
    uint16_t variant;
    uint32_t lives; /* an index into the life tables, plus one; 0 if no block was watched */
};

struct ms_sample_sums {
    double bytes;              /* of all the allocations that the samples stand for */
    double extrapolated_bytes; /* the part of those that is not the sampled blocks themselves */
    double high_rate_bytes;    /* the part from high-rate windows, which may be far too low */
    double gain;               /* the bytes, less the blocks that those replaced */
    double variance;           /* of the gain, from sampling */
    double line_probe_gain;    /* a second count by line probes, which is in none of the above */
    double line_probe_variance;
    double samples;
    double survivors;  /* watched blocks that were not freed during their watch */
    double found_free; /* those of them that were later found free */
};

void ms_sample_sums_add(struct ms_sample_sums *sum, const struct ms_sample_sums *more);

/* The allocations of one site and thread in one slice of time. */
struct ms_alloc_table_row {
    uint64_t date;
    uint32_t site;
    uint32_t thread; /* MS_ANY_THREAD for one that was not asked for */
    struct ms_sample_sums sums;
};

/* One process's readings, thinned out as they accumulate. */
struct ms_history {
    ms_level_readings level_readings; /* in order */
    uint64_t spacing;                 /* the least time between the readings that are kept */
};

/* A zeroed one is ready. */
struct ms_alloc_table {
    MS_VEC(struct ms_alloc_table_site) sites;
    MS_VEC(struct ms_life_table) lives;
    MS_VEC(struct ms_alloc_table_row) rows;
    MS_VEC(struct ms_history) histories; /* by process */
    size_t level_reading_count;
    unsigned coarseness; /* how often the slices have been doubled */
    struct ms_map sites_by_key;
    struct ms_map rows_by_key;
};

/*
 * Adds a block's event. An allocation from before @since is left out, but whether it was freed
 * still counts for its site.
 */
void ms_alloc_table_add_block(struct ms_alloc_table *alloc_table, uint32_t process,
                              const struct ms_block_event *event, uint64_t since);
void ms_alloc_table_add_level_reading(struct ms_alloc_table *alloc_table,
                                      const struct ms_level_reading *level_reading);
/* Forgets the rows and the readings, but keeps the sites and their life tables. */
void ms_alloc_table_restart(struct ms_alloc_table *alloc_table);
void ms_alloc_table_free(struct ms_alloc_table *alloc_table);
