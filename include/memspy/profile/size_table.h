/*
 * Keeps the sizes of a profile's processes, thinned so that they stay small however long the
 * recording is, and finds the peak of their sum. Whatever builds the profile fills it, and
 * analysis/ judges growth from it.
 */
#pragma once

#include "memspy/profile/timeline.h"

struct ms_size_history {
    MS_VEC(struct ms_resident_size) sizes; /* in order; each holds until the next */
    uint64_t spacing;                      /* the least time between those that are kept */
    uint64_t ended_at;                     /* or 0 */
};

struct ms_peak_size {
    uint64_t bytes;
    uint64_t date; /* at which that was first reached */
};

/* A zeroed one is ready. */
struct ms_size_table {
    MS_VEC(struct ms_size_history) histories; /* by process */
    struct ms_size_history sums;              /* over the processes, with shared pages once */
    size_t count;                             /* of the sizes in all histories */
    struct ms_peak_size earlier_peak;         /* before the date of the last sum */
};

/* Sizes must come in order. Those of one date count together. */
void ms_size_table_add(struct ms_size_table *table, struct ms_resident_size size);
struct ms_peak_size ms_size_table_peak(const struct ms_size_table *table);
/* Returns the date at which the process ended or called exec, or 0. */
uint64_t ms_size_table_end_of(const struct ms_size_table *table, uint32_t process);
/* Forgets all but the latest sizes, which then date from @date. */
void ms_size_table_restart(struct ms_size_table *table, uint64_t date);
void ms_size_table_free(struct ms_size_table *table);
