/*
 * Estimates how much a level has risen for good, leaving out what came and went. bucket_growth.c
 * calls it for each level of each process.
 */
#pragma once

#include "memspy/profile/timeline.h"

struct ms_trend {
    uint64_t first;
    uint64_t last;
    double growth;    /* can be negative; 0 if it is lost in the noise */
    double margin;    /* either way */
    double thirds[3]; /* the part of the growth that came in each third of the time */
};

/* Growth in the last @young nanoseconds counts only towards the margin. */
struct ms_trend ms_trend_of(const ms_level_readings *level_readings, enum ms_level level,
                            uint64_t young);
/* Adds the trend of another process to @sum. */
void ms_trend_add(struct ms_trend *sum, struct ms_trend more);
